//! Version constraints, such as `>= 1.2, < 2` and `~> 1.2.0`.

use std::cmp::Ordering;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Rules {
    /// A prerelease satisfies a bound only if that is a prerelease of the same version.
    Lenient,
    /// A prerelease is simply ordered before its release, and there is no `~>`.
    Semver,
}

struct Version<'a> {
    numbers: Vec<u64>,
    prerelease: &'a str,
}

impl<'a> Version<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim().trim_start_matches('v').split('+').next()?;
        let (numbers, prerelease) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let numbers = numbers.split('.').map(|number| number.parse().ok()).collect::<Option<_>>()?;
        Some(Self { numbers, prerelease: prerelease.strip_prefix('-').unwrap_or(prerelease) })
    }

    /// Compares the first `count` numbers. Missing ones are zero.
    fn compare_numbers(&self, other: &Self, count: usize) -> Ordering {
        let number = |version: &Self, at| version.numbers.get(at).copied().unwrap_or(0);
        (0..count).map(|at| number(self, at)).cmp((0..count).map(|at| number(other, at)))
    }

    fn compare_prereleases(&self, other: &Self) -> Ordering {
        // `Ok` sorts before `Err`, as numbers sort before words.
        let parts = |text: &'a str| text.split('.').map(|part| part.parse::<u64>().map_err(|_| part));
        let (mine, theirs) = (self.prerelease, other.prerelease);
        mine.is_empty().cmp(&theirs.is_empty()).then_with(|| parts(mine).cmp(parts(theirs)))
    }
}

pub(super) fn satisfies(version: &str, constraints: &str, rules: Rules) -> bool {
    let meets = |constraint: &str| {
        let constraint = constraint.trim();
        let (operator, bound) = constraint.split_at(constraint.find(|c| !"=!<>~".contains(c))?);
        let (version, bound) = (Version::parse(version)?, Version::parse(bound)?);
        let numbers = version.compare_numbers(&bound, version.numbers.len().max(bound.numbers.len()));
        let order = numbers.then_with(|| version.compare_prereleases(&bound));
        let comparable = rules == Rules::Semver
            || version.prerelease.is_empty()
            || (!bound.prerelease.is_empty() && numbers.is_eq());
        Some(match operator {
            "" | "=" => order.is_eq(),
            "!=" => order.is_ne(),
            ">" => comparable && order.is_gt(),
            ">=" => comparable && order.is_ge(),
            "<" => comparable && order.is_lt(),
            "<=" => comparable && order.is_le(),
            "~>" if rules == Rules::Lenient => {
                comparable && order.is_ge() && version.compare_numbers(&bound, bound.numbers.len() - 1).is_eq()
            }
            _ => false,
        })
    };
    constraints.split(',').all(|constraint| meets(constraint) == Some(true))
}

#[test]
fn versions_compare_as_versions() {
    for (version, constraints, lenient, semver) in [
        ("1.10.3", ">= 1.9, < 2", true, true),
        ("v17.03.0", "17.3", true, true),
        ("2.0.0-rc1", ">= 1.9", false, true),
        ("2.0.0-rc.10", "> 2.0.0-rc.9", true, true),
        ("2.0.0-rc1", ">= 2.0.0", false, false),
        ("1.2.9+build", "~> 1.2.0", true, false),
        ("1.3.0", "~> 1.2.0", false, false),
        ("1.3.0", "~> 1.2", true, false),
        ("1.3.0", "!= 1.3", false, false),
        ("unknown", ">= 0", false, false),
    ] {
        let found = [Rules::Lenient, Rules::Semver].map(|rules| satisfies(version, constraints, rules));
        assert_eq!(found, [lenient, semver], "{version} {constraints}");
    }
}
