/* Turns the lending helper's numbers into a lent request's answer. */
#pragma once

#include "hp.h"
#include "wire.pb-c.h"

#include <stdbool.h>

struct answer {
    struct hp_answer public;
    char range[80];
};

/* Reads any body from the file, into memory that the caller frees whatever the result. */
bool answer_build(struct answer *answer, const Hp__Answer *message, int file);
