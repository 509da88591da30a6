# @package _global_
defaults:
  - override /data: ersst
  - override /model: forecast

title: ENSO forecast

data:
  lat: [-30, 30]
  lon: [120, -60]
  time: [1950, null]
