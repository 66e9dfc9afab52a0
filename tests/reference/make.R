# Fits the made-up data in this folder with lme4 and unmarked, and prints values.json.
# Usage: Rscript make.R <this folder> > values.json
suppressMessages({ library(lme4); library(unmarked); library(jsonlite) })
folder <- commandArgs(trailingOnly = TRUE)[1]

trials <- read.csv(file.path(folder, "trials.csv"))
mixed <- function(history) {
  trials$b <- ave(trials$y - 0.5, trials$subject, FUN = function(x) c(0, head(history(x), -1)))
  fit <- glmer(y ~ x + b + (1 | subject), trials, binomial, nAGQ = 25)
  list(params = unname(c(fixef(fit), getME(fit, "theta"))),
       bse = unname(sqrt(diag(as.matrix(vcov(fit))))), llf = as.numeric(logLik(fit)))
}

experiment <- read.csv(file.path(folder, "experiment.csv"))
experiment$b <- experiment$last
laplace <- function(formula) {
  fit <- glmer(as.formula(formula), experiment, binomial,
               control = glmerControl("bobyqa", tolPwrss = 1e-11))
  list(formula = formula, params = unname(fixef(fit)), bse = unname(sqrt(diag(as.matrix(vcov(fit))))),
       llf = as.numeric(logLik(fit)), modes = lme4::ranef(fit)$subject$b)
}

survey <- read.csv(file.path(folder, "survey.csv"))
wide <- function(x) matrix(x, ncol = max(survey$visit), byrow = TRUE)
y <- wide(survey$y)
before <- cbind(0, y[, -ncol(y)] - 0.5)
before[is.na(before)] <- 0
frame <- unmarkedFrameOccu(y, survey[survey$visit == 1, c("elevation", "year")],
                           list(wind = wide(survey$wind), before = before))
single <- function(formula) {
  fit <- occu(formula, frame, control = list(reltol = 1e-14))
  list(params = unname(coef(fit)), bse = unname(SE(fit)), llf = -fit@negLogLike,
       psi = head(predict(fit, "state"), 3), conditional = head(bup(ranef(fit)), 10))
}

cat(toJSON(list(
  versions = list(lme4 = format(packageVersion("lme4")), unmarked = format(packageVersion("unmarked"))),
  last = mixed(identity), cumulative = mixed(cumsum),
  slopes = laplace("y ~ x + b + (1 + x + b | subject)"), apart = laplace("y ~ x + b + (1 + b || subject)"),
  nested = laplace("y ~ x + b + (1 + b | subject) + (1 | subject:session)"),
  occupancy = single(~ wind ~ year + elevation), markov = single(~ wind + before ~ year + elevation)
), digits = 10, auto_unbox = TRUE, pretty = TRUE, dataframe = "columns"), "\n")
