from tf_yolo.layers.graph import list_layers_in_order
from tf_yolo.utils.framework import keras


def test_layers_are_listed_depth_first_by_output_and_only_once():
    image = keras.Input((4, 4, 3), name="image")
    shared_layer = keras.layers.Dense(3, name="shared")
    stem = shared_layer(shared_layer(image))
    short_branch = keras.layers.Dense(3, name="short")(stem)
    long_branch = keras.layers.Dense(3, name="long_1")(stem)
    long_branch = keras.layers.Dense(3, name="long_2")(long_branch * 2)
    names = [layer.name for layer in list_layers_in_order([short_branch, long_branch])]
    assert names == ["image", "shared", "short", "long_1", "long_2"]
