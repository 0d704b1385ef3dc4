//! Reads Claude Code's `stream-json`. Only structured fields are believed, never words.

use std::collections::HashMap;

use serde_json::Value;
use store::{Time, Usd, text};

use crate::process::Exit;
use crate::schedule::{Quota, Window};

/// Dollars for an input token, until a result gives this model's real rate.
const FIRST_RATE: f64 = 3e-6;

/// How an invocation ended.
#[derive(Debug, PartialEq)]
pub enum Reply {
    Report(Value),
    NoReport(String),
    /// As `NoReport`, and resuming the conversation would end the same way.
    DeadEnd(String),
    Stalled(String),
    Limited(Time),
    Unavailable(String),
    Fatal(String),
    UnknownModel(String),
    /// There was nothing to resume.
    NoConversation,
    Interrupted,
}

/// What one event has to tell.
#[derive(Debug, PartialEq)]
pub enum Sign {
    Said(String),
    Doing(String),
    Quota(Quota),
    Result(Option<Value>),
}

#[derive(Default)]
pub struct Stream {
    /// Dollars for each weighted token.
    pub rate: Option<f64>,
    /// Weighted tokens by message, since each content block repeats its message's usage.
    tokens: HashMap<String, f64>,
    error: Option<String>,
    rejected_until: Option<Time>,
    result: Option<Value>,
    report: Option<Value>,
    stray: String,
}

/// Tokens as a multiple of the input price; the proportions are the same for every model.
fn weigh(usage: &Value, names: [&str; 4]) -> f64 {
    names.iter().zip([1.0, 5.0, 1.25, 0.1]).map(|(name, weight)| usage[name].as_f64().unwrap_or(0.0) * weight).sum()
}

const USAGE: [&str; 4] = ["input_tokens", "output_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
const MODEL_USAGE: [&str; 4] = ["inputTokens", "outputTokens", "cacheCreationInputTokens", "cacheReadInputTokens"];

fn words(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl Stream {
    pub fn with_rate(rate: Option<f64>) -> Self {
        Self { rate, ..Self::default() }
    }

    pub fn read(&mut self, line: &str) -> Vec<Sign> {
        let Ok(mut event @ Value::Object(_)) = serde_json::from_str(line) else {
            self.stray = text::line(&format!("{} {}", self.stray, text::clip(line, 500)), 500);
            return vec![Sign::Said(text::clip(line.trim_end(), 500).into())];
        };
        match (words(&event["type"]), words(&event["subtype"])) {
            ("assistant", _) => {
                let message = &event["message"];
                self.error = event["error"].as_str().map(Into::into);
                if self.error.is_none() {
                    self.tokens.insert(words(&message["id"]).into(), weigh(&message["usage"], USAGE));
                }
                message["content"].as_array().into_iter().flatten().filter_map(describe).collect()
            }
            ("rate_limit_event", _) => vec![Sign::Quota(self.quota(&event["rate_limit_info"]))],
            ("system", "api_retry") => vec![Sign::Doing(format!("retrying: {}", words(&event["error"])))],
            ("system", "permission_denied") => vec![Sign::Said(format!("[{} was denied]", words(&event["tool_name"])))],
            ("result", _) => {
                let report = event.get_mut("structured_output").map(Value::take).filter(Value::is_object);
                let tokens: f64 = event["modelUsage"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(_, usage)| weigh(usage, MODEL_USAGE))
                    .sum();
                self.rate =
                    event["total_cost_usd"].as_f64().filter(|_| tokens > 0.0).map(|total| total / tokens).or(self.rate);
                // There can be several results, the last without the report.
                (self.report, self.result) = (report.clone().or(self.report.take()), Some(event));
                vec![Sign::Result(report)]
            }
            _ => Vec::new(),
        }
    }

    fn quota(&mut self, info: &Value) -> Quota {
        let time = |value: &Value| value.as_f64().map(|seconds| Time((seconds * 1000.0) as i64));
        let window = |name: &str| {
            let window =
                [&info["unifiedWindows"][name], info].into_iter().find(|window| window.get("utilization").is_some());
            let window = window.filter(|window| window.get("rateLimitType").is_none_or(|kind| kind == name))?;
            Some(Window { used: window["utilization"].as_f64()?, resets: time(&window["resetsAt"])? })
        };
        self.rejected_until = time(&info["resetsAt"]).filter(|_| info["status"] == "rejected");
        let in_an_hour = Time::now() + std::time::Duration::from_secs(3600);
        let overage = (info["isUsingOverage"] == true).then(|| time(&info["resetsAt"]).unwrap_or(in_an_hour));
        Quota { five_hour: window("five_hour"), week: window("seven_day"), overage }
    }

    /// What the whole conversation has cost, resumed invocations included.
    pub fn total(&self) -> Option<Usd> {
        self.result.as_ref()?["total_cost_usd"].as_f64().map(Usd)
    }

    /// What this invocation has cost, where the conversation had cost `before`. `None` means that an
    /// invocation was killed, so that the total may or may not include it.
    pub fn cost(&self, before: Option<Usd>) -> Usd {
        let rate = self.rate.unwrap_or(FIRST_RATE);
        match (self.total(), before, &self.result) {
            (Some(total), Some(before), _) if total >= before => total - before,
            (Some(total), None, Some(result)) if self.rate.is_some() => {
                Usd((weigh(&result["usage"], USAGE) * rate).min(total.0))
            }
            (Some(total), ..) => total,
            (None, ..) => self.tokens.values().map(|tokens| Usd(tokens * rate)).sum(),
        }
    }

    pub fn hit_allowance(&self) -> bool {
        self.report.is_none() && self.result.as_ref().is_some_and(|result| result["subtype"] == "error_max_budget_usd")
    }

    /// The tool calls that were refused.
    pub fn denials(&self) -> Vec<String> {
        let denials = self.result.iter().filter_map(|result| result["permission_denials"].as_array()).flatten();
        denials.map(|denial| action(words(&denial["tool_name"]), &denial["tool_input"])).collect()
    }

    pub fn reply(&self, exit: Exit) -> Reply {
        if let Some(report) = &self.report {
            return Reply::Report(report.clone());
        }
        let result = match (&self.result, exit) {
            (_, Exit::Cancelled) => return Reply::Interrupted,
            (Some(result), _) => result,
            (None, Exit::TimedOut(_)) => return Reply::NoReport(format!("The agent {exit}.")),
            (None, _) => return Reply::Stalled(format!("The agent {exit}. {}", self.stray).trim().into()),
        };
        let said = text::line(result["result"].as_str().unwrap_or(words(&result["errors"][0])), 600);
        let error = self.error.as_deref().filter(|_| result["is_error"] == true).unwrap_or_default();
        match (error, words(&result["subtype"])) {
            _ if result["startup_failure_reason"] == "resume_target_not_found" => Reply::NoConversation,
            ("rate_limit", _) => {
                self.rejected_until.map_or(Reply::Unavailable("requests are being limited".into()), Reply::Limited)
            }
            ("server_error" | "overloaded", _) => Reply::Unavailable("the API is overloaded or out of reach".into()),
            ("authentication_failed", _) => {
                Reply::Fatal(format!("Claude Code's login was lost ({said}); run `claude auth login`"))
            }
            ("billing_error", _) => Reply::Fatal(format!("there is no credit left ({said})")),
            ("model_not_found", _) => Reply::UnknownModel(said),
            ("invalid_request", _) => Reply::DeadEnd(said),
            (_, "error_during_execution") => Reply::Stalled(said),
            ("", _) if self.denials().len() > 2 => {
                Reply::NoReport(format!("{said} These were denied: {}", text::few(&self.denials(), 5)))
            }
            ("", _) => Reply::NoReport(format!("It ended without a report, saying: {said}")),
            _ => Reply::Stalled(said),
        }
    }
}

fn describe(block: &Value) -> Option<Sign> {
    match words(&block["type"]) {
        "text" => Some(Sign::Said(text::clip(words(&block["text"]), 4_000).into())),
        "tool_use" => Some(Sign::Doing(action(words(&block["name"]), &block["input"]))),
        _ => None,
    }
}

fn action(tool: &str, input: &Value) -> String {
    let object = ["command", "file_path", "pattern", "query"].iter().find_map(|field| input[field].as_str());
    text::line(&format!("{} {}", tool.replace("StructuredOutput", "Reporting"), object.unwrap_or_default()), 400)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    fn stream(events: &[Value]) -> Stream {
        let mut stream = Stream::default();
        events.iter().for_each(|event| drop(stream.read(&event.to_string())));
        stream
    }

    fn failure(error: &str, limit: Value) -> Reply {
        let events = [
            json!({"type": "rate_limit_event", "rate_limit_info": limit}),
            json!({"type": "assistant", "error": error}),
            json!({"type": "result", "subtype": "success", "is_error": true, "result": "Sorry"}),
        ];
        stream(&events).reply(Exit::Code(1))
    }

    #[test]
    fn an_api_failure_is_not_a_success() {
        assert_eq!(failure("rate_limit", json!({"status": "rejected", "resetsAt": 90})), Reply::Limited(Time(90_000)));
        assert!(matches!(failure("rate_limit", json!({"status": "rejected"})), Reply::Unavailable(_)));
        assert!(matches!(failure("server_error", json!({})), Reply::Unavailable(_)));
        assert!(matches!(failure("authentication_failed", json!({})), Reply::Fatal(_)));
        assert!(matches!(failure("billing_error", json!({})), Reply::Fatal(_)));
        assert!(matches!(failure("invalid_request", json!({})), Reply::DeadEnd(_)));
    }

    #[test]
    fn words_about_limits_are_only_words() {
        let result = json!({"type": "result", "subtype": "success", "is_error": false, "result": "You've hit your limit; 429 rate_limit"});
        assert!(matches!(stream(&[result]).reply(Exit::Code(0)), Reply::NoReport(_)));
    }

    #[test]
    fn a_later_result_keeps_the_report_and_a_resumed_cost_counts_once() {
        let stream = stream(&[
            json!({"type": "result", "structured_output": {"a": 1}, "total_cost_usd": 2.0}),
            json!({"type": "result", "total_cost_usd": 3.0, "usage": {"input_tokens": 100}, "modelUsage": {"m": {"inputTokens": 600}}}),
        ]);
        assert_eq!(stream.reply(Exit::Silent(Default::default())), Reply::Report(json!({"a": 1})));
        assert_eq!((stream.cost(Some(Usd(1.0))), stream.cost(None)), (Usd(2.0), Usd(0.5)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn nothing_but_a_result_gives_a_report(
            line in r#"\{"type":"(assistant|system|rate_limit_event|user)","(message|rate_limit_info|structured_output)":(1|null|\[\]|\{"content":\[3\]\}|"é")\}?"#,
        ) {
            let mut stream = Stream::default();
            stream.read(&line);
            prop_assert!(matches!(stream.reply(Exit::Code(0)), Reply::Stalled(_)));
        }
    }
}
