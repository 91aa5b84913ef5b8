// OpenMP's variables that bind threads to CPUs.
#pragma once

// Where one is set, starts the program again without them, free to use every CPU in their places. Call it
// first.
void binding_release(char **arguments);
