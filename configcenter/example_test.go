package configcenter_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/virga/virga/configcenter"
)

type Coupons struct {
	Percent  int
	ValidFor time.Duration
}

func (c Coupons) Validate() error {
	if c.Percent > 50 {
		return errors.New("percent must be at most 50")
	}
	return nil
}

func Example() {
	// A program passes Dir: ".", Args: os.Args[1:] and Environ: os.Environ().
	config, err := configcenter.Load(context.Background(), configcenter.Options{
		Args:    []string{"--shop.coupons.percent=10"},
		Environ: []string{"SHOP_COUPONS_VALID_FOR=2d"},
	})
	if err != nil {
		log.Fatal(err)
	}
	coupons, err := configcenter.Bind(config, "shop.coupons", Coupons{Percent: 5})
	if err != nil {
		log.Fatal(err)
	}
	defer config.Close()
	coupons.OnChange(func(before, after Coupons) { fmt.Println("from", before.Percent, "to", after.Percent) })

	// An edited file or a commit is checked in the same way.
	fmt.Println(config.Override(map[string]string{"shop.coupons.percent": "20"}))
	fmt.Println(config.Override(map[string]string{"shop.coupons.percent": "90"}))
	fmt.Printf("%+v\n", coupons.Get())
	// Output:
	// from 10 to 20
	// <nil>
	// shop.coupons: percent must be at most 50
	// {Percent:20 ValidFor:48h0m0s}
}

func ExampleParse() {
	snapshot, err := configcenter.Parse("application.yml", "shop:\n  readTimeout: ${TIMEOUT:banana}\n")
	if err != nil {
		log.Fatal(err)
	}
	p, _ := snapshot.Lookup("shop.read-timeout")
	_, err = p.Duration(time.Millisecond)
	fmt.Println(err)
	// Output: application.yml:2: shop.readTimeout: "banana" is not a duration such as 500ms or 10s
}
