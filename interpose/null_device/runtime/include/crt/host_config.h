// Empty: the real one only checks the host compiler's version. See host_defines.h.
#pragma once
