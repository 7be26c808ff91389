#include "binding.h"
#include "tilewright/logprobs.h"
#include "tilewright/rope.h"

namespace tilewright::python {

void add_rope_and_logprobs(nb::module_& module, Caller caller) {
  module.def(
      "rope_concat",
      [caller](Array positions, Array cos_sin, Array q_nope, Array q_pe, Array k_nope, Array k_pe,
               Array q_out, Array k_out, bool interleaved, const Knobs& config, StreamHandle stream) {
        Arrays arrays(caller, stream);
        const TensorView first = arrays.input("positions", positions);
        const auto if_given = [&](const char* name, Array array) {
          return array.is_none() ? std::nullopt : std::optional(arrays.input(name, array));
        };
        launch(
            rope_concat, arrays, first, arrays.input("cos_sin", cos_sin),
            RopeHeads{if_given("q_nope", q_nope), arrays.input("q_pe", q_pe), arrays.output("q_out", q_out)},
            RopeHeads{if_given("k_nope", k_nope), arrays.input("k_pe", k_pe), arrays.output("k_out", k_out)},
            RopeConcatOptions{.interleaved = interleaved, .config = config_of(config)});
      },
      "positions"_a, "cos_sin"_a, "q_nope"_a.none(), "q_pe"_a, "k_nope"_a.none(), "k_pe"_a, "q_out"_a,
      "k_out"_a, nb::kw_only(), "interleaved"_a = false, "config"_a = nb::none(), "stream"_a = nb::none());
  module.def("token_logprobs_scratch_bytes", token_logprobs_scratch_bytes, "rows"_a, "vocabulary"_a);
  module.def(
      "token_logprobs",
      [caller](Array logits, Array temperatures, Array indptr, Array ids, Array requested, Array top_logprobs,
               Array top_ids, Array had_nan, Array scratch, const Knobs& config, StreamHandle stream) {
        Arrays arrays(caller, stream);
        const TensorView first = arrays.input("logits", logits);
        launch(
            token_logprobs, arrays, first, arrays.input("temperatures", temperatures),
            TokenRequests{arrays.input("indptr", indptr), arrays.input("ids", ids)},
            TokenLogprobs{arrays.output("requested", requested), arrays.output("top_logprobs", top_logprobs),
                          arrays.output("top_ids", top_ids), arrays.output("had_nan", had_nan)},
            arrays.output("scratch", scratch), TokenLogprobsOptions{.config = config_of(config)});
      },
      "logits"_a, "temperatures"_a, "indptr"_a, "ids"_a, "requested"_a, "top_logprobs"_a, "top_ids"_a,
      "had_nan"_a, "scratch"_a, nb::kw_only(), "config"_a = nb::none(), "stream"_a = nb::none());
}

}  // namespace tilewright::python
