"""`model=holistic_dino`: few-shot object detection on the patch tokens of a frozen DINOv2.

docs/methods/holistic-dino.md describes the method, and model.py runs its stages. A *reference* is a
training image, a *view* is an object cut out of one as RGBA, and a *template* holds the tokens of a
view at one angle.

Training, which training.py drives from stage 2 on:

1. Cut the views out of the references           views.py, segmenter.py
2. Compose synthetic scenes from the views       composer.py, distractors.py
3. Fit the whitening projection of the tokens    whitening.py
4. Train the proposal heads                      head.py
5. Describe each view by tokens and keypoints    templates.py, keypoint_verification.py
6. Fit the weights of the three cues             cues.py

gallery.py holds the results of stages 3 to 5.

Detection, of which search.py drives stages 1 to 4:

1. Compute a pyramid of tokens                   pyramid.py
2. Cluster the heads' votes into proposals       proposals.py
3. Rank those by aligning templates with them    alignment.py, pose_search.py
4. Verify each proposal on a crop                verification.py, keypoint_verification.py
5. Score the hypotheses that come of it          cues.py
6. Choose the objects that explain the scene     explanation.py

Helpers of several stages: tokens.py (token grids, patch colours), crops.py and rgba.py.
"""
