use crate::check::lint::prelude::*;

pub static RULE: Rule = Rule {
    id: "min-weight-bits",
    severity: Severity::Error,
    summary: "A model is quantized below the fleet's `policy.min_weight_bits`.",
    why: "The bits are those in the quantization's name, so Q6_K passes a floor of 6. Drafts and projectors are \
          not judged.",
    bad: "model: llama31-8b-q4_k_m.gguf\n# fleet.yaml\npolicy: {min_weight_bits: 6}",
    good: "model: qwen35-9b-q6_k.gguf\n# fleet.yaml\npolicy: {min_weight_bits: 6}",
    can_be_allowed: true,
    check: Check::Fleet(check),
};

fn check(survey: &Survey, sink: &mut Sink) {
    let Some((floor, policy)) = &survey.fleet.policy.min_weight_bits else { return };
    for server in &survey.servers {
        let span = server.place(Key::Model);
        let cure = "allow `min-weight-bits` if it is good enough";
        let unknown = || Blocker::unknown(span, "the model's quantization has no known name", cure);
        match server.model().and_then(|model| Ok((model, model.nominal_bits().ok_or_else(unknown)?))) {
            Ok((model, bits)) if f64::from(bits) < *floor => {
                let name = model.file_type().unwrap_or("this model");
                let message = format!("{name} has {bits} bits for each weight, and the policy asks for {floor}");
                sink.add(span, message, "use a larger quantization, or allow this rule with a reason")
                    .with_related(policy, "the policy")
                    .about([server.name()]);
            }
            Ok(_) => {}
            Err(blocker) => sink.skip(server.profile, &blocker),
        }
    }
}
