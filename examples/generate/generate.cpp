/// Continues a prompt greedily, with a decoder that was compiled with --cache.
///
///   example-generate ARTIFACT COUNT TOKEN...
///
/// Prints the new tokens, and the speed on standard error. generate.py adds a tokeniser.
#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <numeric>

#include "weft/runtime.h"

namespace {

/// Feeds tokens after those that the session's caches hold, and returns the likeliest next one.
int64_t next_token(const weft::Model& model, weft::Session& session,
                   const std::vector<int64_t>& tokens) {
  const std::array<int64_t, 2> added = {1, std::ssize(tokens)};
  const std::array<int64_t, 2> all = {1, session.cache_length() + added[1]};
  const std::vector<int64_t> mask(all[1], 1);
  std::vector<int64_t> positions(added[1]);
  std::iota(positions.begin(), positions.end(), session.cache_length());

  std::vector<weft::TensorView> inputs;
  for (const weft::TensorInfo& input : model.inputs()) {
    if (input.name == "input_ids") inputs.push_back({weft::DType::I64, added, tokens.data()});
    if (input.name == "position_ids") inputs.push_back({weft::DType::I64, added, positions.data()});
    if (input.name == "attention_mask") inputs.push_back({weft::DType::I64, all, mask.data()});
  }
  const weft::TensorView logits = session.run(inputs).front();
  if (logits.type != weft::DType::F32) throw weft::Error("the logits are not float32");
  const int64_t words = logits.shape.back();
  const float* last = static_cast<const float*>(logits.data) + (added[1] - 1) * words;
  int64_t best = 0;
  for (float highest = last[0]; const float& logit : std::span(last, words)) {
    if (logit > highest) [[unlikely]] {
      highest = logit;
      best = &logit - last;
    }
  }
  return best;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv, argv + argc);
  if (argc < 4) throw weft::Error("usage: example-generate ARTIFACT COUNT TOKEN...");
  const weft::Model model = weft::Model::load(args[1]);
  weft::Session session(model);
  std::vector<int64_t> tokens(argc - 3);
  std::transform(args.begin() + 3, args.end(), tokens.begin(),
                 [](const std::string& text) { return std::stoll(text); });

  const int count = std::stoi(args[2]);
  std::chrono::steady_clock::time_point first;
  for (int step = 0; step < count; ++step) {
    tokens = {next_token(model, session, tokens)};
    std::cout << tokens.front() << '\n' << std::flush;
    if (step == 0) first = std::chrono::steady_clock::now();
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - first;
  if (count > 1) std::cerr << "note: " << (count - 1) / elapsed.count() << " tokens a second\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
