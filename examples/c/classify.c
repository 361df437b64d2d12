// Runs the digits model on an image of a vertical stroke, into memory of its own.
//
//   weft compile examples/digits/digits.onnx -o digits.weft && example-classify digits.weft
#include <stdio.h>
#include <weft/weft.h>

int main(int argc, char** argv) {
  float pixels[8][8] = {{0}}, scores[10];
  for (int row = 0; row < 8; ++row) pixels[row][3] = pixels[row][4] = 1;
  int64_t image_shape[] = {1, 1, 8, 8}, scores_shape[] = {1, 10};
  const DLDevice host = {kDLCPU, 0};
  const DLDataType f32 = {kDLFloat, 32, 1};
  const DLTensor input = {pixels, host, 4, f32, image_shape, NULL, 0};
  DLTensor output = {scores, host, 2, f32, scores_shape, NULL, 0};

  WeftModel* model = NULL;
  WeftSession* session = NULL;
  const int failed = weft_model_load(argc > 1 ? argv[1] : "digits.weft", &model) ||
                     weft_session_create(model, 0, &session) ||
                     weft_session_run(session, &input, 1, &output, 1);
  if (failed) {
    (void)fputs(weft_last_error(), stderr);
  } else {
    int best = 0;
    for (int digit = 1; digit < 10; ++digit) best = scores[digit] > scores[best] ? digit : best;
    printf("It is a %d.\n", best);
  }
  weft_session_free(session);
  weft_model_free(model);
  return failed;
}
