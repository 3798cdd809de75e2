"""What `inspect` reports. These are also the fields of its JSON."""

from msgspec import Struct, field


class Totals(Struct):
    """The paper's Table 1, for some set of users."""

    users: int = 0
    posts: int = 0
    located_posts: int = 0
    sick_posts: int = 0
    located_sick_posts: int = 0
    cells: int = 0
    follows: int | None = None  # None with no file of follows
    friendships: int | None = None


class Colocation(Struct):
    slack_hours: float
    pairs: int = 0  # of visits to one cell by different people, within the slack
    visits_with_company: int = 0
    visits_near_sick: int = 0


class SuspectPoint(Struct):
    point: str  # a line for the ignore list
    authors: int
    visits: int
    pairs: int  # within the narrowest slack


class Gap(Struct):
    after: str
    before: str
    hours: float


class TimeRange(Struct):
    """The range and gaps of the posts' times, without outliers."""

    first: str | None = None
    last: str | None = None
    days: float = 0
    gap_count: int = 0
    longest_gaps: list[Gap] = []
    stray_count: int = 0
    stray_dates: list[str] = []


class Density(Struct):
    """The figures that the verdict is based on, at the narrowest slack."""

    located_posts: int = 0
    visits_with_company: int = 0
    dense_enough: bool = False


class InspectionResult(Struct):
    everyone: Totals = field(default_factory=Totals)
    geo_active: Totals = field(default_factory=Totals)
    friendships_between_authors: int | None = None
    span: TimeRange = field(default_factory=TimeRange)
    colocation: list[Colocation] = []
    suspect_points: list[SuspectPoint] = []
    without_suspect_points: Density = field(default_factory=Density)
    unscored_language_posts: int = 0  # with no `sick`, and marked as not English
    unscored_language_share: float = 0
    rejected: dict[str, int] = {}
    set_aside: dict[str, int] = {}
    dense_enough: bool = False
    verdict: list[str] = []
