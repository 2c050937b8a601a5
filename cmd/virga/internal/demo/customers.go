package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/virga/virga/examples/shop-business/business"
)

const (
	accountPath = "/api/v1/business/get/11"
	offerPath   = "/api/v1/business/coupons?total=200"

	// Ten requests a second is five times the minimum volume at which a circuit
	// breaker opens.
	customerInterval = 100 * time.Millisecond
	customerTimeout  = 5 * time.Second
	offerEvery       = 10 // every tenth customer also requests coupons
	answersKept      = 40
)

// customers generates the load on the shop.
type customers struct {
	mu      sync.Mutex
	answers []string // "real", "fallback" or "error", the oldest first
	offer   *business.Offer
}

// run sends requests at a fixed rate, however slow the shop is, until ctx ends.
func (c *customers) run(ctx context.Context, shop string) {
	client := &http.Client{Timeout: customerTimeout, Transport: &http.Transport{MaxIdleConnsPerHost: 32}}
	defer client.CloseIdleConnections()
	var visits sync.WaitGroup
	defer visits.Wait()
	tick := time.NewTicker(customerInterval)
	defer tick.Stop()
	for n := 0; ; n++ {
		select {
		case <-tick.C:
		case <-ctx.Done():
			return
		}
		visits.Go(func() { c.recordAccount(fetch[business.Account](ctx, client, shop+accountPath)) })
		if n%offerEvery == 0 {
			visits.Go(func() { c.recordOffer(fetch[business.Offer](ctx, client, shop+offerPath)) })
		}
	}
}

func (c *customers) recordAccount(account business.Account, err error) {
	answer := "real"
	if err != nil {
		answer = "error"
	} else if account.Degraded {
		answer = "fallback"
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers = append(c.answers[max(0, len(c.answers)-answersKept+1):], answer)
}

func (c *customers) recordOffer(offer business.Offer, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.offer = &offer
	if err != nil {
		c.offer = nil
	}
}

func (c *customers) latest() ([]string, *business.Offer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return append([]string{}, c.answers...), c.offer
}

func fetch[T any](ctx context.Context, client *http.Client, url string) (answer T, err error) {
	_, err = request(ctx, client, http.MethodGet, url, "", &answer)
	return answer, err
}

// request returns an error for any status but 200. It decodes the response into
// result, unless that is nil.
func request(ctx context.Context, client *http.Client, method, url, body string, result any) (status int, err error) {
	req, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return 0, err
	}
	resp, err := client.Do(req)
	if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return resp.StatusCode, fmt.Errorf("%s answered %s", url, resp.Status)
	}
	if result != nil {
		err = json.NewDecoder(resp.Body).Decode(result)
	}
	return resp.StatusCode, err
}

// unpooledClient returns a client that keeps no connection open.
func unpooledClient() *http.Client {
	return &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
}
