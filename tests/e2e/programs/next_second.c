// Stands behind next_first.c.
int which(void) { return 2; }

int second_is_linked(void) { return 1; }

// The back end of stub.c.
int cudnnWhich(const char* back_end) { return back_end[0] != '\0' ? 2 : 0; }
