# Times one peer on a CSV file, and prints its seconds and log-likelihood.
# Usage: Rscript peers.R glmer|glmmTMB|occu|pair|colext|occuRN|groups|occuComm|occuMulti|occuFP|<random terms for the Urai data> <file>
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv(arguments[2])
seconds <- function(expression) system.time(expression)[["elapsed"]]
wide <- function(x) matrix(x, ncol = max(data$visit), byrow = TRUE)

if (arguments[1] == "glmer") {
  suppressMessages(library(lme4))
  data$last <- ave(data$y - 0.5, data$subject, FUN = function(x) c(0, head(x, -1)))
  best <- seconds(fit <- glmer(y ~ x + last + (1 | subject), data, binomial))
  cat(best, logLik(fit))
} else if (arguments[1] == "glmmTMB") {
  suppressMessages(library(glmmTMB))
  formula <- y ~ Anger + Gender + btype + situ + last + (1 | id) + (1 | item)
  best <- min(replicate(3, seconds(fit <<- glmmTMB(formula, data, binomial))))
  cat(best, logLik(fit))
} else if (grepl("|", arguments[1], fixed = TRUE)) {
  suppressMessages(library(lme4))
  data$b <- ave(data$response - 0.5, data$subject, data$session, FUN = function(x) c(0, head(x, -1)))
  formula <- as.formula(paste("response ~ stimulus + b +", arguments[1]))
  best <- seconds({ fit <- glmer(formula, data, binomial); vcov(fit) })
  cat(best, logLik(fit))
} else if (arguments[1] == "occuComm") {
  suppressMessages(library(unmarked))
  y <- lapply(split(data$y, paste0("s", data$species)), wide)
  frame <- unmarkedFrameOccuComm(y, data[data$visit == 1 & data$species == 0, "x", drop = FALSE])
  best <- seconds(fit <- occuComm(~1 ~ x, frame))
  cat(best, -fit@negLogLike)
} else if (arguments[1] == "occuMulti") {
  suppressMessages(library(unmarked))
  first <- data[data$species == "a", ]
  frame <- unmarkedFrameOccuMulti(
    lapply(split(data$y, data$species), wide), first[first$visit == 1, "x", drop = FALSE],
    list(wind = wide(first$wind))
  )
  psi <- rep(c("~x", "~1"), each = 3)
  best <- seconds(fit <- occuMulti(rep("~wind", 3), psi, frame, maxOrder = 2))
  cat(best, -fit@negLogLike)
} else if (arguments[1] == "occuFP") {
  suppressMessages(library(unmarked))
  y <- wide(data$y + (data$checked == "True"))
  sure <- any(y == 2)
  frame <- unmarkedFrameOccuFP(
    y, data[data$visit == 1, "x", drop = FALSE], list(wind = wide(data$wind)),
    type = ncol(y) * c(0, !sure, sure)
  )
  starts <- c(0, 0, 0, -2, 0, if (sure) 0)
  best <- seconds(fit <- occuFP(~1, ~wind, ~1, ~x, frame, starts = starts))
  cat(best, -fit@negLogLike)
} else if (arguments[1] %in% c("colext", "occuRN", "groups")) {
  suppressMessages(library(unmarked))
  sites <- data[data$visit == 1 & data$year == 0, ]
  sites <- data.frame(x = sites$x, region = factor(sites$region))
  by_site <- function(x) matrix(x, nrow = nrow(sites), byrow = TRUE)
  y <- by_site(data$y)
  visits <- list(wind = by_site(data$wind))
  best <- seconds(fit <- switch(arguments[1],
    colext = colext(~x, ~x, ~x, ~wind, unmarkedMultFrame(y, sites, visits, max(data$year) + 1)),
    occuRN = occuRN(~wind ~ x, unmarkedFrameOccu(y, sites, visits)),
    groups = occu(~wind ~ x + (1 | region), unmarkedFrameOccu(y, sites, visits))
  ))
  # With groups its likelihood is Laplace's, so the fits are compared by a coefficient.
  cat(best, if (arguments[1] == "groups") coef(fit)[["p(wind)"]] else -fit@negLogLike)
} else {
  suppressMessages(library(unmarked))
  sites <- data[data$visit == 1, ]
  if (arguments[1] == "occu") {
    frame <- unmarkedFrameOccu(wide(data$y), sites[c("x1", "x2", "x3")], lapply(data[c("z1", "z2", "z3")], wide))
    work <- function(engine) occu(~ z1 + z2 + z3 ~ x1 + x2 + x3, frame, engine = engine)
    repeats <- 1
  } else {
    frame <- unmarkedFrameOccu(wide(data$y), data.frame(sample = factor(sites$sample)))
    work <- function(engine) {
      occu(~ sample ~ 1, frame, engine = engine)
      occu(~ sample ~ sample, frame, engine = engine)
    }
    repeats <- 40
    work("C")
  }
  times <- c()
  for (engine in c("C", "TMB")) times[engine] <- seconds(for (i in 1:repeats) fit <- work(engine)) / repeats
  cat(min(times), -fit@negLogLike)
}
