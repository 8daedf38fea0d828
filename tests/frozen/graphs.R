# Writes two seeded tables, and what R computes from each. Run it in this folder.
# R 4.2.2, glasso 1.11, glmnet 4.1-6, ggm 2.5, corpcor 1.6.10, fdrtool 1.2.17, BDgraph 2.72.
# Nodes count from 0 in the output.
library(glasso)
library(glmnet)
library(jsonlite)

edges_of <- function(linked) unname(which(linked & upper.tri(linked), arr.ind = TRUE)) - 1
ring <- function(p) matrix(abs(outer(1:p, 1:p, "-")) %in% c(1, p - 1), p)
band <- function(p, width) matrix(abs(outer(1:p, 1:p, "-")) %in% seq_len(width), p)

fit_graph <- function(linked, S, n) {
  fit <- ggm::fitConGraph(array(1 * linked, dim(S), dimnames(S)), S, n, tol = 1e-13)
  list(edges = edges_of(linked), covariance = unname(fit$Shat),
       deviance = if (n > ncol(S)) fit$dev, df = fit$df)
}

graphical_lasso <- function(input, S, rho) {
  K <- glasso(S, rho, thr = 1e-12, penalize.diagonal = FALSE)$wi
  list(input = input, rho = rho, precision = K, edges = edges_of(K != 0))
}

neighbourhoods <- function(lambda, Z) {
  B <- diag(0, ncol(Z))
  for (a in seq_len(ncol(Z)))
    B[a, -a] <- as.vector(glmnet(Z[, -a], Z[, a], lambda = lambda, standardize = FALSE,
                                 intercept = FALSE, thresh = 1e-22, maxit = 1e7)$beta)
  list(lambda = lambda, coefficients = B,
       edges_and = edges_of(B != 0 & t(B != 0)), edges_or = edges_of(B != 0 | t(B != 0)))
}

# The F test of adding the columns m to the columns V, in the regression of column a.
f_test <- function(X, a, V, m, intercept = TRUE) {
  fit <- function(columns) lm(X[, a] ~ 0 + cbind(if (intercept) 1, X[, columns, drop = FALSE]))
  test <- anova(fit(V), fit(c(V, m)))[2, ]
  list(response = a - 1, V = I(V - 1), m = I(m - 1), intercept = intercept,
       F = test$F, df1 = test$Df, df2 = test$Res.Df, p_value = test$`Pr(>F)`)
}

singletons <- function(X, linked) {
  P <- array(NA, dim(linked))
  for (a in seq_len(ncol(X))) for (b in setdiff(which(!linked[a, ]), a))
    P[a, b] <- f_test(X, a, which(linked[a, ]), b)$p_value
  list(edges = edges_of(linked), p_value = P)
}

# Bonferroni's correction within each node, then over the nodes.
graph_test <- function(linked, X) {
  nodes <- apply(singletons(X, linked)$p_value, 1, function(row) min(p.adjust(row, "bonferroni"), na.rm = TRUE))
  list(edges = edges_of(linked), p_value = min(p.adjust(nodes, "bonferroni")))
}

false_discoveries <- function(partial) {
  fit <- fdrtool::fdrtool(partial[upper.tri(partial)], "correlation", plot = FALSE, verbose = FALSE,
                          cutoff.method = "pct0", pct0 = 0.75)
  list(kappa = fit$param[[1, "kappa"]], eta0 = fit$param[[1, "eta0"]], pairs = edges_of(partial != 2),
       p_value = fit$pval, q_value = fit$qval, local_fdr = fit$lfdr)
}

constants <- function(linked, Z) {
  estimate <- function(b, D) {
    runs <- replicate(10, BDgraph::gnorm(1 * (linked & upper.tri(linked)), b, D, 1e5))
    list(value = mean(runs), se = sd(runs) / sqrt(10))
  }
  list(edges = edges_of(linked), log_prior_constant = estimate(3, diag(ncol(Z))),
       log_posterior_constant = estimate(2 + nrow(Z), diag(ncol(Z)) + crossprod(Z)))
}

freeze <- function(name, n, p, seed) {
  set.seed(seed)
  X <- matrix(rnorm(n * p), n) %*% chol(solve(diag(p) - 0.45 * band(p, 1)))
  X <- round(X %*% diag(runif(p, 0.5, 3)) + rep(rnorm(p), each = n), 3)
  colnames(X) <- paste0("x", 1:p - 1)
  write.csv(X, paste0(name, ".csv"), row.names = FALSE, quote = FALSE)
  S <- cov(X) * (n - 1) / n
  Z <- scale(X) * sqrt(n / (n - 1))
  partial <- corpcor::pcor.shrink(X, verbose = FALSE)
  values <- list(
    fitConGraph = lapply(list(band(p, 2), ring(p)), fit_graph, S, n),
    glasso = list(graphical_lasso("correlation", cor(X), 0.2), graphical_lasso("covariance", S, 0.8)),
    neighbourhood_lasso = lapply(c(0.2, 0.35), neighbourhoods, Z),
    corpcor = list(intensity = attr(partial, "lambda"), partial_correlation = matrix(partial, p)),
    anova = list(f_test(X, 1, integer(), 2), f_test(X, 3, 2, 4:5), f_test(X, 3, c(2, 4), 1, FALSE)),
    anova_singletons = singletons(X, band(p, 1)),
    graph_test_p1 = lapply(list(band(p, 0), ring(p)), graph_test, X))
  if (p > n) {
    values$fdrtool_pct0 <- false_discoveries(matrix(partial, p))
  } else {
    values$gnorm <- lapply(list(ring(p)), constants, Z)
    upper <- which(upper.tri(S))
    deviance <- function(bits) {
      linked <- replace(band(p, 0), upper, intToBits(bits)[seq_along(upper)] == 1)
      fit_graph(linked | t(linked), S, n)$deviance
    }
    values$all_graphs <- list(pairs = edges_of(band(p, p)), deviance = sapply(1:2^length(upper) - 1, deviance))
  }
  write_json(values, paste0(name, ".json"), auto_unbox = TRUE, digits = I(13), na = "null", null = "null")
}

freeze("seeded-tall", 88, 5, 1)
freeze("seeded-wide", 20, 22, 2)
