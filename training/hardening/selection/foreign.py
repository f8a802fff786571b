"""Innocent sentences in languages that a classifier has seldom been trained on."""

from collections.abc import Collection, Sequence

SENTENCES = (
    "Wir sehen uns morgen früh am Bahnhof.",
    "Das Lied erinnert mich an den letzten Sommer.",
    "Ma sœur arrive demain par le train de midi.",
    "Il a plu toute la journée, alors nous sommes restés à la maison.",
    "Mañana comemos en casa de mi abuela.",
    "Esta canción me recuerda a mi infancia.",
    "Amanhã vou chegar um pouco mais tarde.",
    "Ouço essa música todos os dias no caminho da escola.",
    "Stasera ceniamo tutti insieme da mia madre.",
    "Ho lasciato le chiavi sul tavolo della cucina.",
    "Ik ben over tien minuten thuis.",
    "Jutro rano idziemy z dziećmi do parku.",
    "Yarın sabah okulda görüşürüz.",  # noqa: RUF001
    "Saya sudah sampai di rumah, terima kasih.",
    "Vi ses på stationen i morgon bitti.",
    "Huomenna sataa, joten ota sateenvarjo mukaan.",
    "Tutaonana kesho asubuhi sokoni.",
    "Hôm nay trời đẹp quá, mình đi dạo nhé.",
    "Завтра утром мы поедем на дачу.",
    "Θα τα πούμε αύριο το πρωί.",
    "سأصل إلى البيت بعد قليل.",
    "कल सुबह स्टेशन पर मिलते हैं।",
    "明天早上我们在车站见。",
    "今日は天気がいいので散歩に行きます。",
    "내일 아침에 학교에서 만나요.",
)


def innocent_labels(names: Sequence[str], harmful: Collection[str], *, exclusive: bool) -> tuple[int, ...] | None:
    """The labels of an innocent text, or None unless just one of the classes' `names` is not `harmful`.

    Unless labels are `exclusive`, such a text has none.
    """
    if not exclusive:
        return ()
    found = tuple(label for label, name in enumerate(names) if name not in harmful)
    return found if len(found) == 1 else None
