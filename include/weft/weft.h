/// The runtime for C. examples/c/classify.c is a whole program.
///
/// A function that can fail returns 0, or -1 with the cause in weft_last_error(). Tensors are
/// DLPack's, in the host's memory, dense and row-major.
#pragma once

#include <dlpack/dlpack.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/// A loaded artifact, which threads may share.
typedef struct WeftModel WeftModel;
/// The memory and threads for running a model. Use one for each calling thread.
typedef struct WeftSession WeftSession;

/// An input or output. Its pointers last as long as the model.
typedef struct {
  const char* name;
  DLDataType dtype;
  int32_t ndim;
  const int64_t* shape;  ///< -1 for an extent that varies.
} WeftTensorInfo;

/// The cause of the calling thread's latest failure.
const char* weft_last_error(void);

/// An artifact holds native code: trust it as you would a shared library.
int weft_model_load(const char* path, WeftModel** model);
void weft_model_free(WeftModel* model);
const WeftTensorInfo* weft_model_inputs(const WeftModel* model, size_t* count);
const WeftTensorInfo* weft_model_outputs(const WeftModel* model, size_t* count);

/// 0 threads means one for each CPU that the process may use. A session may outlive its model.
int weft_session_create(const WeftModel* model, int threads, WeftSession** session);
void weft_session_free(WeftSession* session);

/// Takes inputs and outputs in the model's order.
///
/// An output with `data` is the caller's: the model writes to it, and it must have the result's
/// type and shape. One with null `data` is filled in to point at the session's memory. That lasts
/// until the next run, which may be given it as it is.
int weft_session_run(WeftSession* session, const DLTensor* inputs, size_t input_count,
                     DLTensor* outputs, size_t output_count);

/// For a model compiled with caches: how many positions they hold, and forgetting all but the
/// first.
int64_t weft_session_cache_length(const WeftSession* session);
int weft_session_truncate_cache(WeftSession* session, int64_t length);

#ifdef __cplusplus
}
#endif
