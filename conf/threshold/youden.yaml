# The operating point of two classes. With nothing set, it has the greatest Youden's index on validation data.
sensitivity: null  # the one to reach on validation data, such as 0.9
specificity: null
value: null  # a fixed probability
