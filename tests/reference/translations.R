# Runs the R cells of a "Coming from" page, and prints the numbers in each result as JSON.
# Usage: Rscript translations.R <unmarked or lme4> <folder with data.csv and cells.json>
arguments <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(arguments[1], character.only = TRUE))
d <- read.csv(file.path(arguments[2], "data.csv"))
cells <- jsonlite::fromJSON(file.path(arguments[2], "cells.json"))
set.seed(1)
pdf(NULL)

if (arguments[1] == "unmarked") {
  y <- as.matrix(d[grep("^y", names(d))])
  siteCovs <- data.frame(elev = d$elev, area = d$area, region = factor(d$region))
  obsCovs <- list(date = as.matrix(d[grep("^date", names(d))]))
  umf <- unmarkedFrameOccu(y, siteCovs, obsCovs)
  seasonal <- unmarkedMultFrame(y, siteCovs, obsCovs, numPrimary = 2)
  fm <- occu(~ date ~ elev, umf)
  small <- occu(~ date ~ 1, umf)
  rn <- occuRN(~ date ~ elev, umf, K = 100)
  dyn <- colext(~ elev, ~ 1, ~ 1, ~ date, seasonal)
  new <- data.frame(elev = c(-1, 0.5), date = c(0, 1))
  effects <- list(state = unname(coef(fm, "state")), det = unname(coef(fm, "det")))
} else {
  d$last <- ave(d$response - 0.5, d$subject, FUN = function(x) c(0, head(x, -1)))
  fit <- function(right) glmer(update(right, response ~ .), d, binomial,
                               control = glmerControl("bobyqa", tolPwrss = 1e-11))
  fm <- fit(~ stimulus + last + (1 + last | subject))
  small <- fit(~ stimulus + last + (1 | subject))
}

numbers <- function(cell, x) switch(sub("[(].*| .*", "", sub("^[A-Za-z]+::", "", cell)),
  "~" = logLik(fit(x)),
  unmarkedFrameOccu = , unmarkedMultFrame = c(t(x@y), x@obsCovs$date),
  occu = , occuRN = , colext = c(if (!grepl("region", cell)) -x@negLogLike, coef(x)),
  summary = do.call(rbind, x)[1:2],
  linearComb = , backTransform = c(coef(x), SE(x)),
  modSel = x@Full$AIC,
  aictab = x$QAICc,
  LRT = x$Chisq,
  nonparboot = SE(x, method = "nonparboot"),
  simulate = mean(unlist(if (is.data.frame(x)) x else lapply(x, function(s) if (isS4(s)) s@y else s)), na.rm = TRUE),
  mb.gof.test = c(if (is.null(x$sum.chi.square)) x$chi.square else x$sum.chi.square, x$c.hat.est),
  plotEffects = { curve <- plotEffectsData(fm, "state", "elev"); approx(curve$covariateValue, curve$Predicted, -1:1)$y },
  powerAnalysis = summary(x)$Power[1],
  projected = , smoothed = x["occupied", ],
  VarCorr = x$subject[, ], ranef = x$subject,
  dotplot = x$subject$panel.args[[2]]$x + fixef(fm)["last"],
  coef = if (inherits(x, "coef.mer")) x$subject$last else if (is.matrix(x)) x[, 1] else x,
  anova = x$Chisq[2],
  AIC = x$AIC,
  if (grepl("fitList", cell)) x$Predicted else x
)

found <- list()
for (cell in cells) {
  if (startsWith(cell, "AICcmodavg") && !requireNamespace("AICcmodavg", quietly = TRUE)) next
  capture.output(x <- numbers(cell, eval(parse(text = cell))))
  found[[cell]] <- as.numeric(t(as.matrix(x)))
}
cat(jsonlite::toJSON(found, digits = 10, na = "null"))
