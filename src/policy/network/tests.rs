//! Spelling, layering and matching. Address classes are only ever computed here, never dialled.

use std::net::{IpAddr, Ipv4Addr};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::policy::plan::Layer;

fn section(text: &str) -> NetworkSection {
    json5::from_str(&format!("{{ {text} }}")).unwrap()
}

fn rules(text: &str) -> NetworkRules {
    let mut rules = NetworkRules::default();
    rules.apply(&section(text), &Layer::Global);
    rules
}

fn allows(plan: &NetworkPlan, to: &str) -> bool {
    plan.decide(&to.parse().unwrap()).violation.is_none()
}

#[test]
fn entries_are_read_as_people_type_them() {
    for (typed, meant) in [
        (" API.Example.COM. ", "api.example.com"),
        ("*.Bücher.example:8443", "*.xn--bcher-kva.example:8443"),
        ("_srv.example:*", "_srv.example:*"),
        ("10.1.2.3/8:5432", "10.0.0.0/8:5432"),
        ("2001:DB8::1", "2001:db8::1"),
        ("[2001:db8::1]:22", "[2001:db8::1]:22"),
        ("[2001:db8::/32]:22", "2001:db8::/32:22"),
        ("::ffff:10.0.0.0/104", "10.0.0.0/8"),
    ] {
        let entry: HostEntry = typed.parse().unwrap();
        assert_eq!(entry.to_string(), meant);
        assert_eq!(meant.parse(), Ok(entry));
    }
}

#[test]
fn a_misspelt_entry_is_shown_its_right_spelling() {
    for (typed, advice) in [
        ("https://API.example.com/v1?x", r#"write "api.example.com""#),
        ("http://user@example.com:8080/", r#"write "example.com:8080""#),
        ("https://*.example.com", r#"write "*.example.com""#),
        ("http://10.0.0.1:81/", r#"write "10.0.0.1:81""#),
        ("example.com/path", r#"write "example.com""#),
        (".example.com", r#"write "*.example.com""#),
        ("*example.com", r#"write "*.example.com""#),
        ("example. com : 22", r#"write "example.com:22""#),
        ("0x7f.1", r#"write "127.0.0.1""#),
        ("*", r#"outbound: "http""#),
        ("example.com:70000", "from 1 to 65535"),
        ("a.com, b.com", "one host an entry"),
        ("10.0.0.0/33", "one host an entry"),
        ("a..b", "one host an entry"),
        ("", "one host an entry"),
    ] {
        let message = typed.parse::<HostEntry>().unwrap_err().to_string();
        assert!(message.contains(advice), "{message}");
    }
}

#[test]
fn a_bad_section_names_the_cause_and_no_password() {
    for (text, cause) in [
        ("outbound: 'all'", "http, restricted, none"),
        ("hosts: { 'a.test': '10.0.0.1', 'A.test.': '10.0.0.2' }", "pinned twice"),
        ("hosts: { 'a.test': '10.0.0.1:80' }", "with no port"),
        ("hosts: { '*.test': '10.0.0.1' }", "cannot be pinned"),
        ("privateRanges: ['intranet']", "10.0.0.0/8"),
        ("upstreamProxy: 'socks5://me:secret@proxy:1080'", "http://host:port"),
    ] {
        let message =
            json5::from_str::<NetworkSection>(&format!("{{ {text} }}")).unwrap_err().to_string();
        assert!(message.contains(cause) && !message.contains("secret"), "{message}");
    }
    let shown =
        serde_json::to_value(rules("upstreamProxy: 'me:secret@proxy:3128'").effective()).unwrap();
    assert_eq!(shown["upstreamProxy"], "http://me:***@proxy:3128");
}

#[test]
fn addresses_have_their_classes() {
    use AddressClass::*;
    for (class, addresses) in [
        (Public, "1.1.1.1 172.32.0.1 100.128.0.1 203.0.113.1 2606:4700::1 64:ff9b::101:101"),
        (Loopback, "127.0.0.1 127.255.0.9 ::1 ::ffff:127.0.0.1 64:ff9b::7f00:1 2002:7f00:1::"),
        (LinkLocal, "169.254.0.1 fe80::1"),
        (
            Metadata,
            "169.254.169.254 100.100.100.200 168.63.129.16 fd00:ec2::254 ::ffff:169.254.169.254",
        ),
        (Private, "10.0.0.1 172.31.255.255 192.168.1.1 100.64.0.1 198.18.0.1 fd12::1"),
        (
            Reserved,
            "0.0.0.0 0.1.2.3 224.0.0.1 255.255.255.255 :: ::7f00:1 ff02::1 2001::1 64:ff9b:1::1",
        ),
    ] {
        for address in addresses.split(' ') {
            assert_eq!(AddressClass::of(address.parse().unwrap()), class, "{address}");
        }
    }
}

#[test]
fn a_wide_range_opens_no_closed_address() {
    let wide =
        rules("allowedHosts: ['0.0.0.0/0:*', '::/0:*', 'a.test'], deniedHosts: ['8.8.8.8']").plan();
    assert!(allows(&wide, "1.1.1.1:22") && allows(&wide, "[2606:4700::1]:22"));
    for closed in [
        "10.0.0.1:22",
        "169.254.169.254:80",
        "[fd00::1]:22",
        "localhost:80",
        "[64:ff9b::808:808]:80",
    ] {
        assert!(!allows(&wide, closed), "{closed}");
    }
    let leads = |address: &str, own| {
        wide.check_address(&"a.test".parse().unwrap(), address.parse().unwrap(), own)
    };
    assert!(leads("1.1.1.1", false).is_none());
    assert!(leads("1.1.1.1", true).is_some() && leads("169.254.169.254", false).is_some());
}

#[test]
fn denials_add_up_and_the_rest_is_replaced() {
    let global = section(
        "outbound: 'http', allowedHosts: ['a.test:22'], deniedHosts: ['x.test'], listen: 'Loopback'",
    );
    let agent = Layer::Agent("partner".into());
    let own = section("allowedHosts: ['b.test:22', 'x.test'], deniedHosts: ['y.test']");
    let (mut inheriting, mut apart) = (NetworkRules::default(), NetworkRules::default());
    inheriting.apply(&global, &Layer::Global);
    apart.apply_restrictions(&global, &Layer::Global);
    for (mut rules, inherits) in [(inheriting, true), (apart, false)] {
        rules.apply(&own, &agent);
        let plan = rules.plan();
        assert_eq!((plan.listen, allows(&plan, "c.test")), (inherits, inherits));
        assert!(!allows(&plan, "a.test:22") && !allows(&plan, "y.test"));
        let decided = |to: &str| plan.decide(&to.parse().unwrap());
        assert_eq!(
            (decided("x.test").key, decided("x.test").layer),
            ("network.deniedHosts", Layer::Global)
        );
        assert_eq!(
            (decided("b.test:22").violation, decided("b.test:22").layer),
            (None, agent.clone())
        );
    }
}

#[test]
fn rules_that_do_nothing_are_warned_of() {
    for (text, warning) in [
        ("outbound: 'none', allowedHosts: ['a.test']", "while outbound is \"none\""),
        ("allowedHosts: ['a.b.test'], deniedHosts: ['*.test']", "beats it"),
        (
            "allowedHosts: ['*.test:8443'], deniedHosts: ['a.test']",
            "\"a.test:*\" denies every port",
        ),
        ("hosts: { 'a.test': '10.0.0.1' }", "pinned but not allowed"),
        ("noProxy: ['a.test']", "without upstreamProxy"),
    ] {
        let warnings = rules(text).warnings();
        assert!(warnings.len() == 1 && warnings[0].message.contains(warning), "{warnings:?}");
    }
    assert_eq!(
        rules("allowedHosts: ['*.test'], deniedHosts: ['a.test'], hosts: { 'b.test': '::1' }")
            .warnings(),
        []
    );
}

/// Hosts from so few parts that entries and destinations often meet.
const NAME: &str = "(a|b|ab)(\\.(a|b|ab)){0,2}";
const PORTS: [u16; 4] = [22, 80, 443, 8080];

fn entries() -> impl Strategy<Value = Vec<String>> {
    let entry = format!("((\\*\\.)?{NAME}|203\\.0\\.113\\.[0-7](/(29|30|31))?)(:(22|80|\\*))?");
    prop::collection::vec(prop::string::string_regex(&entry).unwrap(), 0..6)
}

fn destinations() -> impl Strategy<Value = (String, u16)> {
    let host = prop::string::string_regex(&format!("{NAME}|203\\.0\\.113\\.[0-9]")).unwrap();
    (host, prop::sample::select(&PORTS[..]))
}

fn policies() -> impl Strategy<Value = (String, Vec<String>, Vec<String>)> {
    ("http|restricted|none", entries(), entries())
}

fn plan_of((outbound, allowed, denied): &(String, Vec<String>, Vec<String>)) -> NetworkPlan {
    rules(&format!("outbound: {outbound:?}, allowedHosts: {allowed:?}, deniedHosts: {denied:?}"))
        .plan()
}

/// The documented meaning of one entry, on its text.
fn stands_for(entry: &str, host: &str, port: u16) -> bool {
    let (pattern, on_port) = match entry.split_once(':') {
        Some((pattern, ports)) => (pattern, ports == "*" || ports == port.to_string()),
        None => (entry, port == 80 || port == 443),
    };
    let bits = |text: &str, length: &str| {
        Some(text.parse::<Ipv4Addr>().ok()?.to_bits() >> (32 - length.parse::<u32>().ok()?))
    };
    on_port
        && match (pattern.strip_prefix('*'), pattern.split_once('/')) {
            (Some(suffix), _) => host.ends_with(suffix),
            (_, Some((network, length))) => bits(network, length) == bits(host, length),
            _ => pattern == host,
        }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_index_agrees_with_the_documented_rules(
        policy in policies(),
        tried in prop::collection::vec(destinations(), 16),
    ) {
        let plan = plan_of(&policy);
        let sent: NetworkPlan = serde_json::from_str(&serde_json::to_string(&plan).unwrap()).unwrap();
        prop_assert_eq!(&sent, &plan);
        let (outbound, allowed, denied) = &policy;
        let expected = |host: &str, port| {
            let listed = |list: &[String]| list.iter().any(|entry| stands_for(entry, host, port));
            let open = outbound == "http" && WEB_PORTS.contains(&port);
            outbound != "none" && !listed(denied) && (open || listed(allowed))
        };
        for (host, port) in &tried {
            for spelling in [host.clone(), host.to_uppercase(), format!("{host}.")] {
                prop_assert_eq!(allows(&plan, &format!("{spelling}:{port}")), expected(host, *port), "{}:{}", spelling, port);
            }
            if let Ok(Host::Name(name)) = host.parse() {
                prop_assert_eq!(plan.may_resolve(&name), PORTS.iter().any(|port| expected(host, *port)), "{}", host);
            }
        }
    }

    #[test]
    fn a_requests_mode_never_widens(
        policy in policies(),
        mode in policies(),
        tried in prop::collection::vec(destinations(), 16),
    ) {
        let (policy, mode) = (plan_of(&policy), plan_of(&mode));
        let both = policy.intersect(&mode);
        for to in tried.iter().map(|(host, port)| format!("{host}:{port}")) {
            prop_assert_eq!(allows(&both, &to), allows(&policy, &to) && allows(&mode, &to), "{}", to);
        }
    }

    #[test]
    fn any_text_is_refused_or_has_one_spelling(text in "\\PC{0,12}|[a-cA-C0-9x.:*/\\[\\]%_ ü。\\x00-]{0,14}") {
        if let Ok(entry) = text.parse::<HostEntry>() {
            prop_assert_eq!(entry.to_string().parse(), Ok(entry));
        }
        if let Ok(host) = text.parse::<Host>() {
            prop_assert!(host.to_string().bytes().all(|byte| byte.is_ascii_graphic() && !byte.is_ascii_uppercase()));
            prop_assert_eq!(host.to_string().parse(), Ok(host));
        }
    }

    #[test]
    fn an_address_keeps_its_class_in_every_spelling(bits: u32) {
        let address = Ipv4Addr::from_bits(bits);
        for spelling in [bits.to_string(), format!("{bits:#x}"), format!("[::ffff:{address}]")] {
            prop_assert_eq!(spelling.parse(), Ok(Host::Address(address.into())));
        }
        let translated: IpAddr = format!("64:ff9b::{address}").parse().unwrap();
        prop_assert_eq!(AddressClass::of(translated), AddressClass::of(address.into()));
    }
}
