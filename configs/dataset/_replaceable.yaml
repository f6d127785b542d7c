train: null # a CSV listing to use in place of the generated training set
test: null # the same for the test set
photos: null # a folder of background photos to use in place of BSDS500
