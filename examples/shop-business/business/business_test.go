package business_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/virga/virga/examples/shop-business/business"
	"github.com/virga/virga/examples/shop-user-center/usercenter"
	"github.com/virga/virga/httpapi"
	"github.com/virga/virga/service/servicetest"
)

// openShop starts shop-business, and returns a client of it.
func openShop(fleet *servicetest.Fleet, keys ...string) business.Shop {
	fleet.Start(business.App(), keys...)
	return business.NewShopClient(fleet.Client(), business.ShopFallback{})
}

// customer returns the name that the shop has for customer 11.
func customer(t *testing.T, shop business.Shop) string {
	t.Helper()
	account, err := shop.Get(t.Context(), "11")
	if err != nil {
		t.Fatal(err)
	}
	if account.Degraded != (account.User.Name == "guest") {
		t.Errorf("got %+v; only a guest is degraded", account)
	}
	return account.User.Name
}

func TestAnUnknownCustomerIsNoFailure(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	fleet.Start(usercenter.App())
	shop := openShop(fleet)

	_, err := shop.Get(t.Context(), "nobody")
	if refusal, ok := errors.AsType[*httpapi.Error](err); !ok || refusal.Code != "no_user" {
		t.Errorf("got %v, want the user centre's own 404", err)
	}
}

func TestOneBadInstanceCostsNothing(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(*servicetest.Instance){
		"killed":  (*servicetest.Instance).Kill,
		"stopped": (*servicetest.Instance).Stop,
		"failing": func(i *servicetest.Instance) { i.Fail(http.StatusServiceUnavailable) },
		"slow":    func(i *servicetest.Instance) { i.Slow(time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet := servicetest.New(t)
			users := fleet.StartN(2, usercenter.App())
			shop := openShop(fleet, "ribbon.ReadTimeout=1s")

			spoil(users[0])
			for range 10 {
				if got := customer(t, shop); got != "customer 11" {
					t.Fatalf("got %q, want the healthy instance's answer", got)
				}
			}
		})
	}
}

func TestGuestsAreServedWhileTheUserCentreIsDown(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	users := fleet.Start(usercenter.App())
	shop := openShop(fleet)

	users.Kill()
	if got := customer(t, shop); got != "guest" {
		t.Errorf("after the crash: got %q", got)
	}
	users.Restart()
	if got := customer(t, shop); got != "customer 11" {
		t.Errorf("after the restart: got %q", got)
	}
}

func TestTheNewRecommenderIsSwitchedWithoutARestart(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	shop := openShop(fleet)

	for _, step := range []struct {
		value   string
		refused bool
		want    business.Offer
	}{
		{value: "true", want: business.Offer{Recommender: "new", PercentOff: 10}},
		{value: "perhaps", refused: true, want: business.Offer{Recommender: "new", PercentOff: 10}},
		{value: "false", want: business.Offer{Recommender: "old", PercentOff: 5}},
	} {
		if err := fleet.Configure("shop-business", "shop.coupons.new-recommender="+step.value); (err != nil) != step.refused {
			t.Errorf("setting it to %s: %v", step.value, err)
		}
		if offer, err := shop.Coupons(t.Context(), 200); err != nil || offer != step.want {
			t.Errorf("after setting it to %s: got %+v, %v; want %+v", step.value, offer, err, step.want)
		}
	}
}

func TestTheGatewayReachesTheShop(t *testing.T) {
	t.Parallel()
	fleet := servicetest.New(t)
	fleet.Start(usercenter.App())
	fleet.Start(business.App())

	status, body := fleet.Gateway().Get("/shop-business/api/v1/business/get/11")
	if status != http.StatusOK || !strings.Contains(body, "customer 11") {
		t.Errorf("got %d %s", status, body)
	}
}
