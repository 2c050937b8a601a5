package business

import "context"

// couponSettings are the keys under "shop.coupons".
type couponSettings struct {
	// NewRecommender is a feature switch. Rolling the new recommender back takes
	// a commit to the configuration, and no restart.
	NewRecommender bool
}

func (s shop) Coupons(_ context.Context, total int) (Offer, error) {
	if s.coupons.Get().NewRecommender {
		return Offer{Recommender: "new", PercentOff: min(max(total/20, 0), 15)}, nil
	}
	return Offer{Recommender: "old", PercentOff: 5}, nil
}
