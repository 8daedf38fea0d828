# Writes the files beside it: Rscript make.R
links <- matrix(c(1 / 3, 0, -2, 1e-20, 5, 3), 2)
saveRDS(links, "bare.rds")
dimnames(links) <- list(c("y", "z"), c("a", "b", "c"))
saveRDS(links[2:1, 3:1], "shuffled.rds")
saveRDS(unname(links)[1, ], "vector.rds")
saveRDS(as.data.frame(links[, 3:1]), "frame.rds")
saveRDS(Matrix::Matrix(links, sparse = TRUE), "sparse.rds")
saveRDS(list(links = links), "list.rds")
rownames(links) <- NULL
saveRDS(links[, 3:1], "columns.rds")

table <- data.frame(fat = c(1.5, -2, 30.25), count = c(4L, NA, 7L), dry = c(TRUE, FALSE, TRUE))
saveRDS(structure(table, class = c("tbl_df", "tbl", "data.frame")), "tibble.rds")
saveRDS(cbind(table, day = as.Date("2020-01-01") + 0:2), "dates.rds")
saveRDS(cbind(table, oven = factor(c("old", "new", "old"))), "factor.rds")
