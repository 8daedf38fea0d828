# Writes networks.json: a chain graph on R's swiss data, by lavaan 0.7.2, qgraph 1.9.8 and lm.
# A chain is also a path model, so lavaan fits it as one regression after another.
library(lavaan)
library(qgraph)

X <- setNames(swiss, letters[1:6])
fit <- sem("b ~ a \n c ~ b \n d ~ c \n e ~ d \n f ~ e", X, fixed.x = FALSE)
weights <- -cov2cor(solve(fitted(fit)$cov[names(X), names(X)]))
weights[abs(row(weights) - col(weights)) != 1] <- 0
nodes <- centrality((weights + t(weights)) / 2)
explained <- function(j) summary(lm(X[, j] ~ as.matrix(X[, intersect(j + c(-1, 1), 1:6)])))$r.squared

values <- c(
  as.list(fitMeasures(fit, c("rmsea", "cfi", "bic"))),
  list(strength = nodes$OutDegree, expected_influence = nodes$OutExpectedInfluence),
  list(predictability = sapply(1:6, explained), columns = unlist(X))
)
lists <- sapply(values, function(v) paste(sprintf("%.12g", v), collapse = ", "))
writeLines(c("{", paste0('"', names(values), '": [', lists, "]", collapse = ",\n"), "}"), "networks.json")
