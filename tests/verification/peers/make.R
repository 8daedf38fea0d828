# What glasso 1.11, huge 1.3.5 and glmnet 4.1-6 return at their default tolerances. Run in this folder.
library(glasso)
library(huge)
library(glmnet)
set.seed(1)
X <- matrix(rnorm(240), 40) %*% chol(0.5^abs(outer(1:6, 1:6, "-"))) %*% diag(c(1, 2, 0.5, 3, 1, 1)) + 5
Y <- X[, 1:3] %*% matrix(c(2, 0, -3, 1, 0.5, 0), 3) + matrix(rnorm(80, 10, 2), 40)
X <- round(X, 2); colnames(X) <- letters[1:6]
Y <- round(Y, 2); colnames(Y) <- c("y", "z")
write.csv(cbind(X, Y), "data.csv", row.names = FALSE)
save <- function(name, value) write.csv(as.matrix(value), paste0(name, ".csv"))

save("glasso", glasso(cov(X), 0.1)$wi)
save("glasso-off-diagonal", glasso(cov(X), 0.1, penalize.diagonal = FALSE)$wi)
save("glasso-vector", glasso(cov(X), 1:6 / 20)$wi)
save("huge", huge(X, 0.2, method = "glasso", verbose = FALSE)$icov[[1]])
save("huge-covariance", huge(cov(X), 0.2, method = "glasso", verbose = FALSE)$icov[[1]])

net <- function(name, ...) save(name, coef(glmnet(X, Y[, "y"], lambda = 0.3, ...)))
net("lasso")
net("elastic-net", alpha = 0.4)
net("unscaled", alpha = 0.4, standardize = FALSE)
# Uncentred columns are so collinear that the default threshold stops short of the optimum.
net("no-intercept-default", alpha = 0.4, intercept = FALSE)
net("no-intercept", alpha = 0.4, intercept = FALSE, thresh = 1e-14)
net("factors", alpha = 0.4, penalty.factor = c(0, 1, 2, 1, 3, 1))
net("excluded", alpha = 0.4, penalty.factor = c(Inf, 1, 2, 0, 3, 1))
for (alpha in c(1, 0.4)) {
  B <- do.call(cbind, coef(glmnet(X, Y, "mgaussian", lambda = 0.3, alpha = alpha)))
  colnames(B) <- colnames(Y)
  save(paste0("multi-task-", alpha), B)
}
