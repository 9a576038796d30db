# The authors' pretraining: bottom-up features, and val2014 as well as train2014.
# val2014 holds OK-VQA's test images and A-OKVQA's validation images.
extends: vqa
vision: {features: bottom-up}
train: {splits: [train, val], allow_overlap: true}

profiles:
  light:
    vision: {features: bottom-up}
