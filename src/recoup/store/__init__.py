"""Result parts, the folder that holds them, and the cube that is built from them."""
