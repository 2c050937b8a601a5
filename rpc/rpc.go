// Package rpc calls and serves gRPC in a service, with the code that protoc generates.
//
// [Dial] returns a connection to a service by name. Its calls take the same path as those
// of package client: one balancer and retry budget for the service, a command for each
// method, and the same keys and hooks. [NewServer] serves gRPC beside HTTP, with the
// service's registration, load shedding, token checks and graceful shutdown.
package rpc

import (
	"errors"
	"sync/atomic"

	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/transport/hosting"
	"github.com/virga/virga/service"
)

const (
	// userAgent starts that of every call, so that a stopping server knows that the caller retries.
	userAgent = "virga"
	// refusedTrailer is [httpapi.RefusedHeader] as gRPC spells it.
	refusedTrailer = "x-request-refused"

	// Flow control has fixed windows. To size them itself, grpc-go sends a ping with
	// nearly every message of a quiet connection.
	streamWindow, connWindow = 4 << 20, 16 << 20
)

// Module reads the spring.grpc keys, and lets the app's Build call [Dial] and [NewServer].
// It does nothing else until one of them is called.
func Module() service.Module {
	return service.Module{
		Name: "rpc",
		ReadKeys: func(env service.Env) ([]string, error) {
			r := springkeys.NewReader(env.Config)
			springkeys.GRPC(r)
			return r.Keys(), r.Err()
		},
		Start: func(svc *service.Service) error {
			config, err := springkeys.Read(svc.Config().Snapshot(), springkeys.GRPC)
			host, _ := service.Provided[hosting.Host](svc)
			svc.Provide(&module{config: config, host: host})
			return err
		},
	}
}

// A module is the state of [Module] in one service.
type module struct {
	config    springkeys.GRPCConfig
	host      hosting.Host
	hasServer atomic.Bool
}

func moduleOf(svc *service.Service) (*module, error) {
	m, ok := service.Provided[*module](svc)
	if !ok {
		return nil, errors.New("rpc: add rpc.Module() to service.App.Modules")
	}
	return m, nil
}
