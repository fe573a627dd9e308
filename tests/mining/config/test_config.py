import pytest

from rulewood import RulesConfig
from rulewood.config import Settings


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"engine": "sequental"}, "not an engine"),
        ({"engine": ("sequential", "sequential")}, "repeats an engine"),
        ({"engine": ()}, "not an engine"),
        ({"max_rule": 3}, "Did you mean 'max_rules'"),
        ({"wilson": {"beta": 1}}, "Extra inputs"),
        ({"alpha": 0.7}, "less than 0.5"),
        ({"max_conditions": 0}, "greater than or equal to 1"),
        ({"score_threshold": 0.5}, "kind='model'"),
    ],
)
def test_a_wrong_setting_fails_when_the_config_is_built(settings, message):
    with pytest.raises(ValueError, match=message):
        RulesConfig(**settings)


def test_a_setting_goes_by_its_own_name_or_in_its_group():
    assert RulesConfig(alpha=0.01, wilson={"two_sided": True}) == RulesConfig(
        wilson={"alpha": 0.01, "two_sided": True}
    )


def test_no_two_settings_share_a_name():
    groups = [type(group) for _, group in RulesConfig() if isinstance(group, Settings)]
    names = [*RulesConfig.model_fields, *(name for group in groups for name in group.model_fields)]
    assert len(names) == len(set(names))
