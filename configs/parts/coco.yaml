# COCO 2017 and its 90 class ids. `check` needs none of its files; for a run, unzip them as docs/reference/box-files.md says.
# For photos of your own, set data.path and data.boxes, and the classes are then theirs.
data:
  type: detection
  source: coco
  size: 512
  val: 0.04
