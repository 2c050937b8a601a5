//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/virga/virga/internal/telemetry"
)

// await polls until check passes, and returns how long that took. After limit, it
// returns the last error.
func await(ctx context.Context, limit time.Duration, check func() error) (time.Duration, error) {
	for start := time.Now(); ; {
		err := check()
		if took := time.Since(start); err == nil || took > limit {
			return took, err
		}
		if err := sleep(ctx, 100*time.Millisecond); err != nil {
			return 0, err
		}
	}
}

// get sends a request directly to a member, bypassing every link.
func (f *fleet) get(ctx context.Context, m *member, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, gatewayDeadline)
	defer cancel()
	status, body, err := f.request(ctx, http.MethodGet, m.url()+path, http.Header{"Accept": {"application/json"}})
	if err != nil {
		return fmt.Errorf("%s: %w", m.name, err)
	}
	if status != http.StatusOK {
		return fmt.Errorf("%s answers %s with %d %.200q", m.name, path, status, body)
	}
	return json.Unmarshal(body, into)
}

// disagreement names every instance that does not hold the newest good
// configuration or the true list of the instances that it calls.
func (f *fleet) disagreement(ctx context.Context) error {
	var errs []error
	for _, m := range f.services() {
		var held telemetry.Instance
		if err := f.get(ctx, m, telemetry.Path, &held); err != nil {
			errs = append(errs, err)
			continue
		}
		if c := held.Config; c.Version != f.repo.good {
			errs = append(errs, fmt.Errorf("%s holds configuration %.7q, not %.7q (%s)", m.name, c.Version, f.repo.good, c.Refused+c.Unreachable))
		} else if complains := c.Refused+c.Unreachable != ""; f.repo.bad && !complains {
			errs = append(errs, fmt.Errorf("%s does not report the bad configuration", m.name))
		}
		if called, calls := map[part]part{gateway: shop, shop: users}[m.part]; calls {
			errs = append(errs, f.compare(m, called, peersOf(held, called)))
		}
	}
	if f.registry == eureka {
		for _, m := range f.members[registry] {
			errs = append(errs, f.comparePeer(ctx, m, shop), f.comparePeer(ctx, m, users))
		}
	}
	return errors.Join(errs...)
}

func peersOf(held telemetry.Instance, called part) (addrs []string) {
	for _, service := range held.Services {
		if service.Name == string(called) {
			for _, peer := range service.Peers {
				addrs = append(addrs, peer.Address)
			}
		}
	}
	return addrs
}

// comparePeer checks a Eureka server's own list, which its next client would get.
func (f *fleet) comparePeer(ctx context.Context, m *member, of part) error {
	var answer struct {
		Application struct {
			Instance []struct {
				HostName, Status string
				Port, SecurePort struct {
					Number int `json:"$"`
				}
			}
		}
	}
	if err := f.get(ctx, m, "/eureka/apps/"+string(of), &answer); err != nil {
		return err
	}
	var listed []string
	for _, in := range answer.Application.Instance {
		port := in.SecurePort
		if f.plain {
			port = in.Port
		}
		if in.Status == "UP" {
			listed = append(listed, fmt.Sprint(in.HostName, ":", port.Number))
		}
	}
	return f.compare(m, of, listed)
}

func (f *fleet) compare(m *member, of part, listed []string) error {
	var wrong []string
	for _, instance := range f.members[of] {
		if i := slices.Index(listed, instance.inboundLink().addr); i >= 0 {
			listed = slices.Delete(listed, i, i+1)
		} else {
			wrong = append(wrong, "lacks "+instance.name)
		}
	}
	for _, addr := range listed {
		wrong = append(wrong, "still has "+addr)
	}
	if len(wrong) > 0 {
		return fmt.Errorf("%s's list of %s %s", m.name, of, strings.Join(wrong, " and "))
	}
	return nil
}
