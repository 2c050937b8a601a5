package netaddr

import (
	"math/rand/v2"
	"net/netip"
	"regexp"
	"testing"
)

func TestChooseWhateverTheOrder(t *testing.T) {
	candidates := []Candidate{
		{"docker0", netip.MustParseAddr("198.51.100.1")},
		{"eth0", netip.MustParseAddr("192.0.2.40")},
		{"eth0", netip.MustParseAddr("2001:db8::40")},
		{"eth0", netip.MustParseAddr("fe80::1")},
		{"eth1", netip.MustParseAddr("203.0.113.9")},
		{"lo", netip.MustParseAddr("127.0.0.1")},
	}
	networks := func(texts ...string) (parsed []Network) {
		for _, text := range texts {
			network, err := ParseNetwork(text)
			if err != nil {
				t.Fatal(err)
			}
			parsed = append(parsed, network)
		}
		return parsed
	}
	random := rand.New(rand.NewPCG(1, 2))
	for name, c := range map[string]struct {
		Preferences
		want string
	}{
		"default":           {Preferences{}, "192.0.2.40"},
		"prefix":            {Preferences{Networks: networks("198.51")}, "198.51.100.1"},
		"CIDR, in order":    {Preferences{Networks: networks("203.0.113.0/24", "192.0")}, "203.0.113.9"},
		"pattern":           {Preferences{Networks: networks(`.*\.113\..*`)}, "203.0.113.9"},
		"absent network":    {Preferences{Networks: networks("192.0.3")}, "192.0.2.40"},
		"explicit":          {Preferences{Explicit: "ledger.example", Networks: networks("198.51")}, "ledger.example"},
		"ignored interface": {Preferences{Ignored: []*regexp.Regexp{regexp.MustCompile("eth0")}}, "203.0.113.9"},
		"nothing usable":    {Preferences{PrivateOnly: true}, ""},
	} {
		for range 20 {
			random.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
			got, reason, err := Choose(candidates, c.Preferences)
			if got != c.want || (err == nil) != (reason != "") || (err == nil) != (c.want != "") {
				t.Fatalf("%s: Choose = %q, %q, %v; want %q", name, got, reason, err, c.want)
			}
		}
	}
}
