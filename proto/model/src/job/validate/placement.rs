use super::Findings;
use crate::job::{Affinity, Constraint, JobKind, Operator, Spread};

pub(super) fn check(
    kind: JobKind,
    constraints: &[Constraint],
    affinities: &[Affinity],
    spreads: &[Spread],
    found: &mut Findings,
) {
    for Constraint { attribute, operator, value } in constraints {
        found.within("constraint", attribute, |found| check_condition(attribute, *operator, value, found));
    }
    for affinity in affinities {
        found.within("affinity", &affinity.attribute, |found| check_affinity(affinity, found));
    }
    for spread in spreads {
        found.within("spread", &spread.attribute, |found| check_spread(spread, found));
    }
    if kind.is_system() {
        found.require(affinities.is_empty(), format_args!("a {kind} job cannot have an affinity"));
        found.require(spreads.is_empty(), format_args!("a {kind} job cannot have a spread"));
    }
}

fn check_condition(attribute: &str, operator: Operator, value: &str, found: &mut Findings) {
    found.require(!attribute.is_empty() || operator == Operator::DistinctHosts, "attribute is required");
    match operator {
        Operator::DistinctHosts => {}
        Operator::DistinctProperty => {
            let is_count = value.is_empty() || value.parse::<u32>().is_ok_and(|count| count > 0);
            found.require(is_count, format_args!("distinct_property takes a count of 1 or more, not {value:?}"));
        }
        Operator::IsSet | Operator::IsNotSet => {
            found.require(value.is_empty(), format_args!("the operator {operator} takes no value"));
        }
        Operator::Regexp => {
            if let Err(error) = regex::Regex::new(value) {
                let error = error.to_string();
                let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                found.error(format_args!("the regular expression does not compile: {reason}"));
            }
        }
        Operator::Version | Operator::Semver if !value.contains("${") => {
            let is_valid = value.split(',').all(is_version_condition);
            found.require(is_valid, format_args!("{value:?} is not a version constraint such as \">= 1.2, < 2\""));
        }
        _ => found.require(!value.is_empty(), format_args!("the operator {operator} needs a value")),
    }
}

fn is_version_condition(text: &str) -> bool {
    let version = text.trim().trim_start_matches(['=', '!', '<', '>', '~']).trim_start().trim_start_matches('v');
    version.starts_with(|first: char| first.is_ascii_digit())
        && version.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-+~".contains(letter))
}

fn check_affinity(affinity: &Affinity, found: &mut Findings) {
    let Affinity { attribute, operator, value, weight } = affinity;
    if matches!(operator, Operator::DistinctHosts | Operator::DistinctProperty) {
        found.error(format_args!("the operator {operator} is for constraints only"));
    } else {
        check_condition(attribute, *operator, value, found);
    }
    let is_valid = (-100..=100).contains(weight) && *weight != 0;
    found.require(is_valid, format_args!("weight {weight} must be from -100 to 100, and not 0"));
}

fn check_spread(spread: &Spread, found: &mut Findings) {
    found.require(!spread.attribute.is_empty(), "attribute is required");
    found.require((1..=100).contains(&spread.weight), format_args!("weight {} is not from 1 to 100", spread.weight));
    found.distinct("target", spread.targets.iter().map(|target| &target.value));
    let total: u64 = spread.targets.iter().map(|target| u64::from(target.percent)).sum();
    found.require(total <= 100, format_args!("the targets add up to {total} percent, which is over 100"));
}
