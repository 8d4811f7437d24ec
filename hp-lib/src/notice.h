/* A worker's Hello, left where a controller that starts later finds it. wire.proto has the form. */
#pragma once

#include "wire.pb-c.h"

/* Call it once, after the seal. Without a notice, the first Ask still says the same. */
void notice_post(const Hp__Hello *hello);
