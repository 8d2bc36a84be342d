import re
import shutil

import yaml

from tests.chart.rendering import CHART, CHECKOUT, one, prometheus_program, render, run, scenario

EVERY_ALERT = scenario("monitoring"), "--set=repack.enabled=true,admission.enabled=true"
TESTS = CHART / "alerts/tests.yaml"


def rules(*flags):
    (group,) = one(render(*flags), "PrometheusRule")["spec"]["groups"]
    return {rule["alert"]: rule for rule in group["rules"]}


def test_promtool_sees_each_alert_stay_quiet_and_fire(tmp_path):
    spec = one(render(*EVERY_ALERT), "PrometheusRule")["spec"]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(spec))
    assert "SUCCESS" in run(prometheus_program("promtool"), "test", "rules", shutil.copy(TESTS, tmp_path))


def test_each_alert_has_a_quiet_case_a_firing_case_and_a_runbook_entry():
    names = set(rules(*EVERY_ALERT))
    cases = [case for test in yaml.safe_load(TESTS.read_text())["tests"] for case in test["alert_rule_test"]]
    assert {case["alertname"] for case in cases if "exp_alerts" in case} == names
    assert {case["alertname"] for case in cases if "exp_alerts" not in case} == names
    runbook = (CHECKOUT / "docs/operations.md").read_text()
    assert set(re.findall(r"^### (Podberth\w+)$", runbook, re.MULTILINE)) == names


def test_no_alert_watches_a_container_that_does_not_run():
    everything = set(rules(scenario("monitoring")))
    assert set(rules(*EVERY_ALERT)) - everything == {
        "PodberthRepackStopped",
        "PodberthRepackPurchasesFailing",
        "PodberthAdmissionPodsWaiting",
    }
    assert set(rules(scenario("off"))) == {"PodberthNoLeader"}
    assert set(rules(scenario("extender-only"))) == everything - {"PodberthNoLeader"}


def test_an_alert_can_be_left_out_and_the_rest_link_to_the_runbook():
    values = "--set=alerts.disabled={PodberthSlow},alerts.runbookUrl=https://example.com/operations"
    found = rules(scenario("monitoring"), values)
    assert "PodberthSlow" not in found
    link = found["PodberthNoLeader"]["annotations"]["runbook_url"]
    assert link == "https://example.com/operations#podberthnoleader"
