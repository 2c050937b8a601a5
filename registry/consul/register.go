package consul

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/virga/virga/internal/transport/consulapi"
	"github.com/virga/virga/registry"
)

// An instance has up to two checks. The first, named as spring-cloud-consul
// names it, shows that the process lives. The second exists only while the
// instance says that it is not up, and always fails: that takes effect at once
// for every kind of reader, and leaves maintenance mode to operators.
func lifeCheck(id string) string   { return "service:" + id }
func statusCheck(id string) string { return "status:" + id }

func instanceID(inst registry.Instance) string {
	return cmp.Or(inst.ID, Name(inst.Service+"-"+inst.Addr()))
}

// Register implements [registry.Registrar]. An instance that is Up is passing at
// once, without waiting for its first check. Maintenance mode is left as it is.
func (c *Client) Register(ctx context.Context, inst registry.Instance) error {
	id := instanceID(inst)
	service, err := c.registration(inst)
	if err != nil {
		return fmt.Errorf("consul: register %s: %w", id, err)
	}
	agent := c.consul.Agent()
	return c.consul.Do(ctx, "register "+id, func(q *api.QueryOptions) error {
		_, held, err := agent.AgentHealthServiceByIDOpts(id, q)
		if err != nil {
			// That call treats the text of a refusal as malformed JSON, and drops its status.
			if refusal := c.held(id, q); consulapi.Status(refusal) != 0 {
				return refusal
			}
			return err
		}
		// A check keeps its state through a registration, so one that failed while
		// the instance was down, or in its previous run, has to be created again.
		lift := inst.Status == registry.Up && failing(held, statusCheck(id))
		if inst.Status == registry.Up && failing(held, lifeCheck(id)) {
			if err := agent.CheckDeregisterOpts(lifeCheck(id), q); err != nil {
				return err
			}
		}
		if err := agent.ServiceRegisterOpts(service, api.ServiceRegisterOpts{}.WithContext(q.Context())); err != nil || !lift {
			return err
		}
		return agent.CheckDeregisterOpts(statusCheck(id), q)
	})
}

func failing(held *api.AgentServiceChecksInfo, check string) bool {
	return held != nil && slices.ContainsFunc(held.Checks, func(c *api.HealthCheck) bool {
		return c.CheckID == check && c.Status != api.HealthPassing
	})
}

// Renew implements [registry.Registrar].
func (c *Client) Renew(ctx context.Context, inst registry.Instance) error {
	id := instanceID(inst)
	err := c.consul.Do(ctx, "renew "+id, func(q *api.QueryOptions) error {
		if check := c.settings.Check; check.TTL == 0 || check.Disabled {
			return c.held(id, q)
		}
		err := c.consul.Agent().UpdateTTLOpts(lifeCheck(id), "", api.HealthPassing, q)
		// Older versions answer 500 for a check that they do not know.
		if status := consulapi.Status(err); status == http.StatusNotFound || status == http.StatusInternalServerError {
			return fmt.Errorf("%w: %w", registry.ErrNotRegistered, err)
		}
		return err
	})
	if err == nil && c.dropped(ctx, inst) {
		return c.consul.Wrap("renew "+id, registry.ErrNotRegistered)
	}
	return err
}

// Deregister implements [registry.Registrar].
func (c *Client) Deregister(ctx context.Context, inst registry.Instance) error {
	id := instanceID(inst)
	c.listedOn.Delete(id)
	return c.consul.Do(ctx, "deregister "+id, func(q *api.QueryOptions) error {
		err := c.consul.Agent().ServiceDeregisterOpts(id, q)
		// An unknown id gives 200, 404 or 500, by version and by whether ACLs are on.
		if consulapi.Status(err) != 0 && errors.Is(c.held(id, q), registry.ErrNotRegistered) {
			return nil
		}
		return err
	})
}

// held returns ErrNotRegistered if the agent does not have the instance.
func (c *Client) held(id string, q *api.QueryOptions) error {
	_, _, err := c.consul.Agent().Service(id, q)
	if consulapi.Status(err) == http.StatusNotFound {
		return registry.ErrNotRegistered
	}
	return err
}

// registration sets only the fields that Consul 1.7 knows: it refuses any other.
func (c *Client) registration(inst registry.Instance) (*api.AgentServiceRegistration, error) {
	if inst.Service == "" {
		return nil, errors.New("the instance has no service name")
	}
	meta, err := writeMetadata(inst, c.settings.ZoneKey)
	if err != nil {
		return nil, err
	}
	id := instanceID(inst)
	service := &api.AgentServiceRegistration{
		ID: id, Name: inst.Service, Port: inst.Port, Tags: inst.Tags, Meta: meta,
		EnableTagOverride: c.settings.TagOverride,
	}
	if !c.settings.UseAgentAddress {
		service.Address = inst.Host
	}
	if inst.Weight > 1 && inst.Weight <= maxWeight { // a larger one travels as metadata alone
		service.Weights = &api.AgentWeights{Passing: inst.Weight, Warning: 1}
	}
	if !c.settings.Check.Disabled {
		service.Checks = append(service.Checks, c.settings.Check.definition(inst))
	}
	if inst.Status != registry.Up {
		service.Checks = append(service.Checks, &api.AgentServiceCheck{
			CheckID: statusCheck(id), Name: "Status reported by the instance", Notes: inst.Status.String(),
			TTL: "24h", Status: api.HealthCritical,
		})
	}
	return service, nil
}

func (c Check) definition(inst registry.Instance) *api.AgentServiceCheck {
	check := &api.AgentServiceCheck{
		CheckID:                        lifeCheck(instanceID(inst)),
		Status:                         api.HealthPassing,
		TTL:                            optional(c.TTL),
		DeregisterCriticalServiceAfter: optional(c.DeregisterAfter),
	}
	if c.TTL == 0 {
		inst.Port = cmp.Or(c.Port, inst.Port)
		if scheme, ok := inst.Metadata["management.scheme"]; ok && c.Port != 0 {
			inst.Secure = scheme == "https"
		}
		check.HTTP = cmp.Or(c.URL, inst.URL()+"/"+strings.TrimPrefix(cmp.Or(c.Path, "actuator/health"), "/"))
		check.Interval, check.Timeout = c.interval().String(), optional(c.Timeout)
		check.Header, check.TLSSkipVerify = c.Header, c.TLSSkipVerify
	}
	return check
}

func optional(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}
