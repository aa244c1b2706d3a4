# The table that gbm prints while it trains. It has a row for each of the first ten iterations.
source("expectations.R")
library(gbm)

set.seed(0)
cars <- mtcars[sample(nrow(mtcars)), ]
model <- gbm(mpg ~ ., data = cars, distribution = "gaussian", n.trees = 10, train.fraction = 0.75, n.minobsinnode = 2, verbose = TRUE)

add_series("gbm", "ValidDeviance", model$valid.error, 1e-4, "A column under a header.")
add_series("gbm", "TrainDeviance", model$train.error, 1e-4, "A column under a header.")
