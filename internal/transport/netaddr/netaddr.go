// Package netaddr chooses the address that a service advertises when it listens
// on all interfaces.
package netaddr

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// A Candidate is one address of one interface that is up.
type Candidate struct {
	Interface string
	Addr      netip.Addr
}

// Preferences steer Choose. The zero value works.
type Preferences struct {
	// Explicit, if set, is the answer.
	Explicit string
	// Networks are tried in order before any other address.
	Networks []Network
	// Ignored matches the names of interfaces never to use.
	Ignored []*regexp.Regexp
	// PrivateOnly leaves out public addresses.
	PrivateOnly bool
}

// A Network says whether it contains an address.
type Network func(netip.Addr) bool

// ParseNetwork reads a CIDR block or, as Spring does, the start of an address
// or a regular expression for all of it.
func ParseNetwork(text string) (Network, error) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return prefix.Contains, nil
	}
	pattern, err := ParsePattern(text)
	if err != nil {
		return nil, err
	}
	return func(a netip.Addr) bool {
		return strings.HasPrefix(a.String(), text) || pattern.MatchString(a.String())
	}, nil
}

// ParsePattern reads a regular expression that must match a whole name.
func ParsePattern(text string) (*regexp.Regexp, error) {
	return regexp.Compile("^(?:" + text + ")$")
}

// Candidates lists this machine's addresses.
func Candidates() ([]Candidate, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return nil, fmt.Errorf("list network interfaces: %w", err)
	}
	var found []Candidate
	for _, nic := range interfaces {
		addrs, err := nic.Addrs()
		if err != nil || nic.Flags&net.FlagUp == 0 {
			continue
		}
		for _, a := range addrs {
			if prefix, err := netip.ParsePrefix(a.String()); err == nil {
				found = append(found, Candidate{nic.Name, prefix.Addr()})
			}
		}
	}
	return found, nil
}

// Choose returns the address that other machines are likeliest to reach, and
// the reason for the choice. The order of the candidates does not matter.
func Choose(candidates []Candidate, p Preferences) (host, reason string, err error) {
	if p.Explicit != "" {
		return p.Explicit, "set explicitly", nil
	}
	usable := slices.DeleteFunc(slices.Clone(candidates), func(c Candidate) bool {
		return !c.Addr.IsGlobalUnicast() || p.PrivateOnly && !c.Addr.IsPrivate() ||
			slices.ContainsFunc(p.Ignored, func(re *regexp.Regexp) bool { return re.MatchString(c.Interface) })
	})
	if len(usable) == 0 {
		return "", "", errors.New("no interface has an address that other machines can reach")
	}
	slices.SortFunc(usable, func(a, b Candidate) int {
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), cmp.Compare(a.Interface, b.Interface), a.Addr.Compare(b.Addr))
	})
	for _, contains := range p.Networks {
		if i := slices.IndexFunc(usable, func(c Candidate) bool { return contains(c.Addr) }); i >= 0 {
			return usable[i].Addr.String(), usable[i].Interface + " is on a preferred network", nil
		}
	}
	return usable[0].Addr.String(), usable[0].Interface + " is the likeliest interface", nil
}

// rank puts real interfaces before those of containers, virtual machines and
// tunnels, and IPv4 before IPv6.
func (c Candidate) rank() int {
	rank := 0
	for _, prefix := range []string{
		"docker", "br-", "veth", "virbr", "vmnet", "vboxnet", "cni", "flannel", "cali", "cilium",
		"kube-", "podman", "lxc", "lxd", "tun", "tap", "utun", "wg", "tailscale", "bridge", "vmware", "virtualbox",
	} {
		if strings.HasPrefix(strings.ToLower(c.Interface), prefix) {
			rank = 2
		}
	}
	if !c.Addr.Is4() {
		rank++
	}
	return rank
}
