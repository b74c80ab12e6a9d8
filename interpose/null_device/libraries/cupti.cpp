// CUPTI crashes on a driver that lacks the real one's private tables. Told that it cannot start,
// torch.profiler goes on with the CPU alone.
#include "interpose/null_device/libraries/library.h"

#define FAILS(name) \
  extern "C" null_device::LibraryStatus name() { return 15; /* CUPTI_ERROR_NOT_INITIALIZED */ }
FAILS(cuptiActivityDisable)
FAILS(cuptiActivityEnable)
FAILS(cuptiActivityEnableCudaEventDeviceTimestamps)
FAILS(cuptiActivityEnableDriverApi)
FAILS(cuptiActivityEnableRuntimeApi)
FAILS(cuptiActivityFlushAll)
FAILS(cuptiActivityPopExternalCorrelationId)
FAILS(cuptiActivityPushExternalCorrelationId)
FAILS(cuptiActivityRegisterCallbacks)
FAILS(cuptiActivityRegisterTimestampCallback)
FAILS(cuptiActivitySetAttribute)
FAILS(cuptiEnableCallback)
FAILS(cuptiEnableDomain)
FAILS(cuptiFinalize)
FAILS(cuptiGetVersion)
FAILS(cuptiSubscribe)
FAILS(cuptiUnsubscribe)
#undef FAILS

extern "C" null_device::LibraryStatus cuptiGetResultString(int /*status*/, const char** text) {
  *text = "a dry run has no GPU activity";
  return null_device::kSucceeded;
}
