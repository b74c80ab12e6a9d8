// For held_gil.py: an allocation that is made while a known other thread waits for it.
#include <stdatomic.h>
#include <unistd.h>

#include "job.h"

static _Atomic enum { kIdle, kWaiting, kAsked, kDone } step;

static void wait_for(unsigned wanted) {
  while (step != wanted) {
    usleep(100);
  }
}

int is_waiting(void) { return step == kWaiting; }

void allocate_when_asked(void) {
  step = kWaiting;
  wait_for(kAsked);
  ALLOCATE_BYTES(1000);
  step = kDone;
}

void ask_and_wait(void) {
  step = kAsked;
  wait_for(kDone);
}
