#include "datasets/published/bundle.h"

// clang-format off
static const char *breeds[] = {
    "Abyssinian", "Bengal", "Birman", "Bombay", "British_Shorthair", "Egyptian_Mau", "Maine_Coon", "Persian",
    "Ragdoll", "Russian_Blue", "Siamese", "Sphynx", "american_bulldog", "american_pit_bull_terrier",
    "basset_hound", "beagle", "boxer", "chihuahua", "english_cocker_spaniel", "english_setter",
    "german_shorthaired", "great_pyrenees", "havanese", "japanese_chin", "keeshond", "leonberger",
    "miniature_pinscher", "newfoundland", "pomeranian", "pug", "saint_bernard", "samoyed", "scottish_terrier",
    "shiba_inu", "staffordshire_bull_terrier", "wheaten_terrier", "yorkshire_terrier"};

// In the order of their ids, from 1. Ten of them have no boxes.
static const char *coco_classes[] = {
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light",
    "fire hydrant", "street sign", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse",
    "sheep", "cow", "elephant", "bear", "zebra", "giraffe", "hat", "backpack", "umbrella", "shoe",
    "eye glasses", "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
    "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle", "plate",
    "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich", "orange",
    "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant", "bed",
    "mirror", "dining table", "window", "desk", "toilet", "door", "tv", "laptop", "mouse", "remote",
    "keyboard", "cell phone", "microwave", "oven", "toaster", "sink", "refrigerator", "blender", "book",
    "clock", "vase", "scissors", "teddy bear", "hair drier", "toothbrush"};

static const char *trimap_values[] = {"1", "2", "3"};

static const char *shakespeare_characters[] = {
    UNKNOWN_TOKEN, "\n", " ", "!", "$", "&", "'", ",", "-", ".", "3", ":", ";", "?",
    "A", "B", "C", "D", "E", "F", "G", "H", "I", "J", "K", "L", "M",
    "N", "O", "P", "Q", "R", "S", "T", "U", "V", "W", "X", "Y", "Z",
    "a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l", "m",
    "n", "o", "p", "q", "r", "s", "t", "u", "v", "w", "x", "y", "z"};
// clang-format on

const Bundle bundles[] = {
    {
        .word = "pets",
        .mirrors = "https://thor.robots.ox.ac.uk/~vgg/data/pets/",
        .types = {"images", "segmentation"},
        .parts = {{"path",
                   {"images.tar.gz", 791918971,
                    "67195c5e1c01f1ab5f9b6a5d22b8c27a580d896ece458917e61d459337fa318d"},
                   "images"},
                  {"masks",
                   {"annotations.tar.gz", 19173078,
                    "52425fb6de5c424942b7626b428656fcbd798db970a937df61750c0f1d358e91"},
                   "annotations/trimaps"}},
        .part_count = 2,
        .label = "(.+)_\\d+",
        .samples = 7390,
        .classes = {breeds, COUNT_OF(breeds)},
        .mask_values = {trimap_values, COUNT_OF(trimap_values)},
    },
    {
        .word = "shakespeare",
        .mirrors = "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/",
        .types = {"text"},
        .parts = {{"path",
                   {"input.txt", 1115394, "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed"},
                   "input.txt"}},
        .part_count = 1,
        .samples = 1115394,
        .characters = {shakespeare_characters, COUNT_OF(shakespeare_characters)},
    },
    {
        .word = "coco",
        .home = "https://cocodataset.org",
        .types = {"detection"},
        .parts = {{"path", {"train2017.zip"}, "train2017"},
                  {"boxes", {"annotations_trainval2017.zip"}, "annotations/instances_train2017.json"}},
        .part_count = 2,
        .samples = 118287,
        .classes = {coco_classes, COUNT_OF(coco_classes)},
    },
    {0},
};
