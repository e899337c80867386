#pragma once

// Marks what the Python binding uses of the operators' shared library. The rest is hidden.
#define EXPORTED [[gnu::visibility("default")]]
