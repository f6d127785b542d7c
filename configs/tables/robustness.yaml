title: COIL-100 with damaged test images
note: >-
  Trained on 12 clean views of each object, and tested on a seeded 15 of its other views. Noise is
  in greys, occlusion is a share of the image, and brightness is a gain.
figure: bars
run: [experiment=robustness, corrupt.noise=0]
rows:
  usgmrf, color_shape: [model=usgmrf, features=color_shape]
  sgmrf, color_shape: [model=sgmrf, features=color_shape]
  nearest, color_shape: [model=nearest, features=color_shape]
  svm, color_shape: [model=svm, features=color_shape]
  usgmrf, multi_cue: [model=usgmrf, features=multi_cue]
  sgmrf, multi_cue: [model=sgmrf, features=multi_cue]
  nearest, multi_cue: [model=nearest, features=multi_cue]
  svm, multi_cue: [model=svm, features=multi_cue]
columns:
  Clean: []
  Noise 3: [corrupt.noise=3]
  Noise 10: [corrupt.noise=10]
  Occlusion 0.1: [corrupt.occlusion=0.1]
  Occlusion 0.3: [corrupt.occlusion=0.3]
  Brightness 0.7: [corrupt.brightness=0.7]
  Brightness 1.3: [corrupt.brightness=1.3]
