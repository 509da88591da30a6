# The user's own file. Every other source starts from these keys, and `path` overrules its `source`.
source: file
path: null        # a NetCDF or GRIB file, a Zarr store, a folder or a glob
variable: null    # needed if the file holds several fields
lat: null         # [south, north]
lon: null         # [west, east]
time: null        # [first, last]
level: null       # one level; or a list, for data without a map
resample: null    # take monthly or annual means
duplicates: null  # keep the first or last of a time that comes twice
stamps: null      # start or end: which end of its month a date marks, if the file leaves it open
period: null      # what yearly or quarterly values average, as in annual or DJF, if the file does not say
valid_range: null # whether to mask all values outside the file's valid_range; by default only flags
cell_area: null   # a file of cell areas
url: null         # a mirror of NOAA's file
refresh: false    # download it again
seed: 0           # of simulated data

# The preparation, in this order. It is stored with the model, and refitted in each validation fold.
anomalies: true   # subtract the annual cycle; needs dates
base: null        # [first, last] years of the climatology
by_member: null   # true: each ensemble member's own; false: one for all, even if offsets make a mode
season: null      # one mean a year of these months, as in DJF or [12, 1, 2]
detrend: false    # true or 1, 2, 3 (a polynomial's degree), or global_mean
regress_out: null # series to take out: boxes of this file, as in 3.4 or [3.4, dmi], or files of indices
regress_out_lags: 0   # time steps by which the field follows them, as in [0, 3, 6]
regress_out_degree: 1 # 2 takes out their squares too
running_mean: 1   # time steps
running_mean_unit: steps  # or months: data with one mean a year is then left as it is
low_pass: null    # a Lanczos filter keeps the periods longer than so many time steps
high_pass: null   # and shorter than so many
filter_length: null  # its odd number of weights; by default twice the longest period, plus 1
smooth_121: false   # weights 1-2-1 along each horizontal axis
standardize: false  # divide each cell by its standard deviation

nino_box: "3.4"   # 1+2, 3, 3.4, 4 or monahan
event_index: oni  # what defines El Niño; or roni, as NOAA now does, which needs SST all round the tropics
index:            # another index, in place of Niño-3.4 or the SOI from the field
  box: null       # dmi, atl3, or [south, north, west, east]
  minus: null     # a second box, which is subtracted
  name: null      # for the report. A file is ENSO's if this, or else its own name, holds ONI, RONI or Niño-3.4
  path: null      # a published index; the keys below say how to read it
  column: null    # its name or number
  day_first: null # whether 01/02/1950 is 1 February
  century: null   # for years of two digits, as in 1900
  encoding: utf-8-sig  # of a text file
  period: null    # as above
  missing: []     # further codes for missing values
  warm_when_negative: false  # as the SOI is
