/* Private keys as text, which a configuration can hold inline. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Zeroes the body of each. False if one goes on in a variable, whose value could lie anywhere. */
bool pem_erase_keys(char *memory, size_t size);
