shop:
  fee: 2
  banner: Delivery costs ${shop.fee}
