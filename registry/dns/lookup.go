package dns

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/virga/virga/registry"
)

// maxLookups bounds the concurrent lookups of an SRV name's targets.
const maxLookups = 8

// An endpoint is one address behind a name.
type endpoint struct {
	addr   netip.AddrPort
	weight int // of an SRV record
}

// newResolver returns the default resolver with strict errors. Without them, one lost
// query would look like a name that has fewer addresses, or none.
func newResolver() *net.Resolver {
	return &net.Resolver{PreferGo: net.DefaultResolver.PreferGo, Dial: net.DefaultResolver.Dial, StrictErrors: true}
}

// cutSRV returns the domain of _service._proto.domain. It returns any other host as
// it is.
func cutSRV(host string) (domain string, isSRV bool) {
	labels := strings.SplitN(host, ".", 3)
	if len(labels) == 3 && strings.HasPrefix(labels[0], "_") && strings.HasPrefix(labels[1], "_") {
		return labels[2], true
	}
	return host, false
}

// lookup returns the endpoints of an entry, sorted. A name that does not exist has none.
func lookup(ctx context.Context, r *net.Resolver, inst registry.Instance) (found []endpoint, err error) {
	if _, isSRV := cutSRV(inst.Host); isSRV {
		found, err = lookupSRV(ctx, r, inst.Host)
	} else {
		found, err = lookupHost(ctx, r, inst.Host, uint16(inst.Port), 0)
	}
	slices.SortFunc(found, func(a, b endpoint) int { return a.addr.Compare(b.addr) })
	return found, err
}

func lookupHost(ctx context.Context, r *net.Resolver, host string, port uint16, weight int) (found []endpoint, _ error) {
	addrs, err := r.LookupNetIP(ctx, "ip", host)
	for _, addr := range addrs {
		found = append(found, endpoint{netip.AddrPortFrom(addr.Unmap(), port), weight})
	}
	return found, ignoreNotFound(err)
}

// lookupSRV returns the endpoints of the records with the lowest priority number.
func lookupSRV(ctx context.Context, r *net.Resolver, name string) ([]endpoint, error) {
	_, records, err := r.LookupSRV(ctx, "", "", name) // sorted by priority
	if err != nil {
		return nil, ignoreNotFound(err)
	}
	var (
		found   = make([][]endpoint, len(records))
		errs    = make([]error, len(records))
		slots   = make(chan struct{}, maxLookups)
		lookups sync.WaitGroup
	)
	for i, record := range records {
		if record.Priority != records[0].Priority || record.Target == "." || record.Port == 0 {
			continue
		}
		slots <- struct{}{}
		lookups.Go(func() {
			found[i], errs[i] = lookupHost(ctx, r, record.Target, record.Port, int(record.Weight))
			<-slots
		})
	}
	lookups.Wait()
	return slices.Concat(found...), cmp.Or(errs...)
}

func ignoreNotFound(err error) error {
	if dnsErr, ok := errors.AsType[*net.DNSError](err); ok && dnsErr.IsNotFound {
		return nil
	}
	return err
}
