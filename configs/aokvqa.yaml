# VLC-BERT on A-OKVQA.
extends: okvqa
dataset: aokvqa
