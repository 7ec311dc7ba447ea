"""Builds the gateway's parts and connects them."""

from fjudge.store import Store
from fjudge_gateway.auth.known_callers import KnownCallers
from fjudge_gateway.challenge.entries import Entries
from fjudge_gateway.challenge.entry_intake import EntryIntake
from fjudge_gateway.challenge.self_hosted import SelfHostedEntries
from fjudge_gateway.challenge.standings import SharedStandings
from fjudge_gateway.db.changes import Changes
from fjudge_gateway.db.database import Pool
from fjudge_gateway.db.versions import VersionCache
from fjudge_gateway.episodes.driver import EpisodeDriver
from fjudge_gateway.episodes.judging import EpisodeJudging
from fjudge_gateway.episodes.operations import Episodes
from fjudge_gateway.episodes.records import workspaces_to_close
from fjudge_gateway.episodes.timeouts import EpisodeTimeouts
from fjudge_gateway.operating.activity import Activity
from fjudge_gateway.operating.garbage import GarbageCollector
from fjudge_gateway.operating.health import Health
from fjudge_gateway.operating.rejudges import Rejudges
from fjudge_gateway.problems.catalog import Catalog
from fjudge_gateway.problems.checker import ProblemChecker
from fjudge_gateway.problems.importing import Importer
from fjudge_gateway.problems.rendered import RenderedStatements
from fjudge_gateway.problems.search import ProblemSearch
from fjudge_gateway.runs.lifecycle import RunLifecycle
from fjudge_gateway.runs.reading import Runs
from fjudge_gateway.scheduler.loop import Scheduler
from fjudge_gateway.settings import GatewaySettings
from fjudge_gateway.submissions.intake import Intake
from fjudge_gateway.submissions.open_rows import OpenRows
from fjudge_gateway.submissions.reading import Submissions
from fjudge_gateway.webhooks.registry import Webhooks
from fjudge_gateway.webhooks.sender import WebhookSender


class Gateway:
    """The parts of one gateway process, which the API's routes and every protocol adapter share."""

    def __init__(self, settings: GatewaySettings, pool: Pool, scheduler_pool: Pool, store: Store) -> None:
        self.settings = settings
        self.pool = pool
        self.store = store
        self.changes = Changes(settings.database_url)
        self.known_callers = KnownCallers(pool, self.changes)

        self.versions = VersionCache()
        self.scheduler = Scheduler(
            pool=pool,
            own_pool=scheduler_pool,
            versions=self.versions,
            settings=settings,
            workspaces_to_close=workspaces_to_close,
            on_served_queues_changed=self.changes.announce_progress_of_all,
        )
        self.catalog = Catalog(pool, self.versions)
        self.problem_search = ProblemSearch(self.catalog)
        self.rendered_statements = RenderedStatements()
        self.importer = Importer(pool, store, self.versions, self.scheduler.wake, settings.check_problems)
        self.problem_checker = ProblemChecker(
            pool, store, self.versions, self.changes, self.scheduler.wake, settings.check_problems
        )
        self.submissions = Submissions(pool, self.versions, self.changes, OpenRows(pool, self.changes))
        self.intake = Intake(
            pool, store, self.catalog, self.versions, self.submissions, self.scheduler.wake, settings.max_source_bytes
        )

        self.webhooks = Webhooks(pool, settings.webhook_origins)
        self.webhook_sender = WebhookSender(settings, pool, self.webhooks, self.submissions, self.changes)

        self.entries = Entries(pool, self.submissions)
        self.shared_standings = SharedStandings(pool)
        self.entry_intake = EntryIntake(pool, store, self.catalog, self.versions, self.entries, self.scheduler.wake)
        self.self_hosted_entries = SelfHostedEntries(pool, store, self.entries, self.scheduler.wake)

        self.runs = Runs(pool, self.submissions)
        self.run_lifecycle = RunLifecycle(pool, store, self.catalog, self.versions, self.scheduler)

        episode_judging = EpisodeJudging(pool, store, self.versions, self.scheduler, self.submissions)
        self.episode_driver = EpisodeDriver(settings, pool, self.versions, self.scheduler, episode_judging)
        self.episode_timeouts = EpisodeTimeouts(settings, pool, self.scheduler, self.episode_driver, episode_judging)
        self.episodes = Episodes(
            pool,
            self.catalog,
            self.versions,
            self.submissions,
            self.changes,
            self.episode_driver,
            episode_judging,
            settings.workspace_network,
        )

        self.garbage_collector = GarbageCollector(settings, pool, store, lambda: self.scheduler.connected)
        self.activity = Activity(pool)
        self.rejudges = Rejudges(pool, self.scheduler)
        self.health = Health(pool, store, self.catalog, self.scheduler)
