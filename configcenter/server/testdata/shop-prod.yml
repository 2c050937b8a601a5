shop:
  fee: 3
