package demo

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/virga/virga/internal/platform"
	"github.com/virga/virga/internal/platform/proc"
	"github.com/virga/virga/internal/spring/springkeys"
	"github.com/virga/virga/internal/spring/springkeys/serverkeys"
)

// The modes of a user centre.
const (
	healthy = "heal"
	killed  = "kill"
)

// faultOf maps each mode of a running user centre to its injected fault.
var faultOf = map[string]string{healthy: `{}`, "slow": `{"delayMs":3000}`, "fail": `{"status":503}`}

// A userCentre is one instance of the provider, through all its restarts.
type userCentre struct {
	shop   *shop
	number int

	changing sync.Mutex
	now      atomic.Pointer[runningProcess] // written only while changing is held
}

type runningProcess struct {
	*proc.Process
	mode string
}

type userCentreStatus struct {
	Addr string `json:"addr"`
	Mode string `json:"mode"`
}

// status returns the address and mode. A process that has exited for any reason
// counts as killed.
func (u *userCentre) status() userCentreStatus {
	now := u.now.Load()
	if now == nil {
		return userCentreStatus{Mode: killed}
	}
	select {
	case <-now.Done():
		return userCentreStatus{now.Addr, killed}
	default:
		return userCentreStatus{now.Addr, now.mode}
	}
}

// set changes the user centre's mode, and starts a process if the mode needs
// one.
func (u *userCentre) set(mode string) error {
	u.changing.Lock()
	defer u.changing.Unlock()
	if err := u.shop.ctx.Err(); err != nil {
		return err
	}
	if mode == killed {
		u.now.Load().Kill() // it stays in the registry, as after a crash
		return nil
	}
	if before := u.status(); before.Mode == killed {
		if err := u.start(before.Addr); err != nil {
			return err
		}
	}
	p := u.now.Load().Process
	ctx, cancel := context.WithTimeout(u.shop.ctx, controlTimeout)
	defer cancel()
	if _, err := request(ctx, unpooledClient(), http.MethodPost, p.URL()+"/actuator/"+faultEndpoint, faultOf[mode], nil); err != nil {
		return fmt.Errorf("user centre %d: %w", u.number, err)
	}
	u.now.Store(&runningProcess{p, mode})
	return nil
}

// start starts a process, on the previous address if that is still free.
func (u *userCentre) start(addr string) error {
	_, port, err := net.SplitHostPort(addr)
	if err != nil || platform.InUse(addr) {
		port = "0"
	}
	id, zone := fmt.Sprint("user-center-", u.number), "zone-"+string(rune('a'+u.number-1))
	p, err := u.shop.spawn(breakable, platform.Flags(map[string]string{
		springkeys.KeyPort: port, "shop.delay": fmt.Sprint(10 + 2*u.number),
		serverkeys.KeyInstanceID: id, "eureka.instance.metadata-map.zone": zone,
	})...)
	if err == nil {
		u.now.Store(&runningProcess{p, healthy})
	}
	return err
}

func (u *userCentre) close() {
	u.changing.Lock()
	defer u.changing.Unlock()
	if now := u.now.Load(); now != nil {
		stop(now.Process)
	}
}
